"""The main result for each corpus and label, in sentences."""

from dataclasses import dataclass

from askance.core.system import SystemSpec, is_baseline
from askance.evaluation.comparison import Row
from askance.report.tables import BITS, ScoreTable, format_interval

_VERDICTS = {
    "helps": "it helps",
    "informative": "it predicts the label, which does not show that it adds to text",
    "unconfirmed": "a gain, but a second seed or a control is missing",
    "negligible": "any gain is negligible",
    "no evidence": "no evidence that it helps",
    "worse": "it makes the predictions worse",
}


@dataclass(frozen=True)
class Headline:
    """The `gain` of a task's primary comparison, and the task's `other_gains`."""

    gain: Row
    other_gains: list[Row]

    @property
    def sentence(self) -> str:
        """The gain, with its interval and verdict after correction for the study's comparisons."""
        gain, verdict = self.gain, _VERDICTS[self.gain["corrected_verdict"]]
        if gain["corrected_verdict"] == "no evidence" and gain["corrected_low"] > 0:
            verdict += ", since it does not beat every control"
        return (
            f"For {gain['scope']}, {self._source} gains {gain['gain_bits']:{BITS}} bits for each "
            f"prediction, interval {gain['corrected_low']:{BITS}} to "
            f"{gain['corrected_high']:{BITS}}: {verdict}."
        )

    def list_details(self) -> list[str]:
        """Return the sentences that qualify `sentence`."""
        gain, count = self.gain, int(self.gain["comparisons"])
        f1, auroc = (
            format_interval(gain["changes"][name], "+z.1f") for name in ("macro_f1", "auroc")
        )
        change = "Replacing text length with" if is_baseline(gain["reference"]) else "Adding"
        sentences = [
            f"{change} {self._source} changes macro-F1 by {f1} and AUROC by {auroc}.",
            f"The gain is that of {gain['system']} over {gain['reference']}, and the comparison "
            f"with {gain['corrected_decided_by']} decided the verdict.",
        ]
        if "fold_mean_auroc" in gain["changes"]:
            sentences.append(
                "These are a benchmark's own folds, which may test readers who are also in "
                "training. Its scores by regime separate them."
            )
        if self.is_at_ceiling:
            sentences.append(
                "The model without gaze makes almost no errors, so it leaves nothing to gain. To "
                "test gaze itself, use a weaker encoder or harder items."
            )
        if count > 1:
            sentences.append(
                f"The interval in bits is corrected for the study's {count} comparisons."
            )
        if gain["verdict"] != gain["corrected_verdict"]:
            sentences.append(
                f"Without that correction, as in the tables, it is: {gain['verdict']}."
            )
        sentences.append(
            f"The minimum detectable gain is about {gain['detectable_bits']:.4f} bits."
        )
        if others := self.other_gains:
            hits = sum(other["corrected_verdict"] in ("helps", "informative") for other in others)
            sentences.append(
                f"Other comparisons on this label: {len(others)}. With the same correction, gaze "
                f"helps or predicts the label in {hits or 'none'} of them."
            )
        return sentences

    @property
    def is_at_ceiling(self) -> bool:
        """Whether no gain was found, over a model that makes almost no errors."""
        return bool(self.gain["at_ceiling"]) and self.gain["gain_low"] <= 0

    @property
    def _source(self) -> str:
        is_recorded = SystemSpec.parse(self.gain["system"]).reads_recorded_gaze
        return "gaze" if is_recorded else "predicted gaze"


def build_headlines(tables: list[ScoreTable]) -> list[Headline]:
    """Return a headline for each corpus and label in `tables`.

    The primary comparison is the first one listed, whatever its result. Systems that read only
    gaze come last.
    """
    gains: dict[tuple[str, str], list[Row]] = {}
    for table in tables:
        for row in table.systems:
            if row["gain"]:
                gains.setdefault((table.corpus, table.label), []).append(row["gain"])
    for rows in gains.values():
        rows.sort(key=lambda row: SystemSpec.parse(row["system"]).reads_only_gaze)
    return [Headline(first, others) for first, *others in gains.values()]
