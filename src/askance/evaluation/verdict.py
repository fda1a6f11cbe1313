"""Whether gaze helps a system, by the fall in held-out log-loss from each of its references."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from askance.core.config.evaluation import CompareSettings
from askance.core.system import References, SystemSpec
from askance.evaluation.bootstrap import Estimate

VERDICT_COLUMNS = (
    *("verdict", "scope", "reference", "decided_by", "gain_bits", "gain_low", "gain_high"),
    *("detectable_bits", "at_ceiling", "comparisons"),
    *("corrected_verdict", "corrected_decided_by", "corrected_low", "corrected_high"),
)
_CEILING_MACRO_F1 = 98


@dataclass(frozen=True)
class GazeComparison:
    """The evidence on one system that uses gaze.

    Attributes:
        system: Its name.
        references: What it must be compared with.
        gains: Its fall in log-loss from each of those that was run, by name.
        reference_scores: The scores of its model without gaze, by metric.
        scope: The readers that the intervals speak for.
    """

    system: str
    references: References
    gains: Mapping[str, Estimate]
    reference_scores: Mapping[str, Estimate]
    scope: str

    @property
    def is_complete(self) -> bool:
        """Whether its model without gaze was run."""
        return self.references.without_gaze in self.gains

    def decide_verdict(self, confidence: float, margin_bits: float) -> tuple[str, str]:
        """Return the verdict at `confidence` and `margin_bits`, and the system that decided it."""
        system, reference = SystemSpec.parse(self.system), self.references.without_gaze
        if not self.is_complete:
            return "not compared", reference
        intervals = {name: gain.get_interval(confidence) for name, gain in self.gains.items()}
        replicated = [
            name for name, gain in self.gains.items() if len(gain.by_seed) > 1 or system.spec.convex
        ]
        low, high = intervals[reference]
        if low <= 0:
            if reference in replicated and high < margin_bits:
                return "worse" if high < 0 else "negligible", reference
            return "no evidence", reference
        closest = min(intervals, key=intervals.__getitem__)
        if intervals[closest][0] <= 0:
            return "no evidence", closest
        for name in (reference, *self.references.controls):
            if name not in replicated:
                return "unconfirmed", name
        return "informative" if system.reads_only_gaze else "helps", closest

    def build_row(self, settings: CompareSettings, comparison_count: int) -> dict[str, Any]:
        """Return its `VERDICT_COLUMNS` by `settings`, as one of `comparison_count` in a study."""
        verdict, decided_by = self.decide_verdict(settings.confidence, settings.margin_bits)
        row = {"verdict": verdict, "scope": self.scope, "decided_by": decided_by}
        if not self.is_complete:
            return row
        gain, scores = self.gains[self.references.without_gaze], self.reference_scores
        corrected = 1 - (1 - settings.confidence) / comparison_count  # Bonferroni
        detectable = round_up(gain.get_detectable_effect(settings.confidence))
        is_at_ceiling = scores["macro_f1"].value >= _CEILING_MACRO_F1
        values = (
            *(verdict, self.scope, self.references.without_gaze, decided_by),
            *(gain.value, *gain.get_interval(settings.confidence), detectable),
            *(is_at_ceiling, comparison_count),
            *self.decide_verdict(corrected, settings.margin_bits),
            *gain.get_interval(corrected),
        )
        return dict(zip(VERDICT_COLUMNS, values, strict=True))


def round_up(value: float, decimals: int = 4) -> float:
    """Return the positive `value` rounded up to `decimals`, so that it never prints as zero."""
    return max(math.ceil(value * 10**decimals), 1) / 10**decimals
