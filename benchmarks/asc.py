"""Benchmark of `askance measures` on a generated EyeLink ASC file, including process startup."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.benchmark import Benchmark, Options, Run
from benchmarks.measures import run_measures

_SIZE_BYTES, _BASELINE_FRACTION = 10**9, 1 / 40
_TRIAL_MS, _WORD_COUNT, _WORD_PIXELS, _LETTER_COUNT, _TEMPLATE_COUNT = 5000, 12, 96, 6, 20


class Asc(Benchmark):
    """Word measures of one recording at 1000 Hz. The baseline only parses its first trials."""

    def __init__(self, options: Options) -> None:
        """Write the files to `options.scratch_directory`; `options.toy` makes them small."""
        super().__init__(options)
        rng, directory = np.random.default_rng(0), options.scratch_directory
        templates = [_generate_trial(rng) for _ in range(_TEMPLATE_COUNT)]
        size_bytes = _SIZE_BYTES / (1000 if options.toy else 1)
        trial_count = int(
            size_bytes / np.mean([len(text.replace("@", "1000")) for text in templates])
        )
        subset_count = max(int(trial_count * _BASELINE_FRACTION), 1)
        self._full, self._subset = directory / "all.asc", directory / "first.asc"
        for path, count in ((self._full, trial_count), (self._subset, subset_count)):
            with path.open("w", encoding="ascii") as file:
                file.write("** CONVERTED FROM all.edf\n**\n\nMSG\t1 DISPLAY_COORDS 0 0 1919 1079\n")
                for trial in range(count):
                    file.write(templates[trial % _TEMPLATE_COUNT].replace("@", str(1000 + trial)))
        self.baseline_fraction = subset_count / trial_count
        self.rounds = [directory / f"{index}.csv" for index in range(1 if options.toy else 3)]
        self.description = f"{trial_count:,} trials in {self._full.stat().st_size / 1e6:.0f} MB"

    def load_askance(self) -> Run:
        """Return a function that runs the command on the whole file in a subprocess."""
        return partial(run_measures, self._full)

    def load_baseline(self) -> Run:
        """Return a function that parses the first trials, and returns their fixations."""
        import pymovements

        def run(_: Path) -> pd.DataFrame:
            with warnings.catch_warnings(action="ignore"):  # about a missing screen size
                gaze = pymovements.gaze.from_asc(
                    self._subset, events=True, patterns=[r"TRIALID (?P<trial>\d+)"]
                )
            events = gaze.events.frame.to_pandas()
            return events[events["name"].str.startswith("fixation")]

        return run

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the fraction of `baseline`'s trials whose count and dwell time `ours` has."""
        # pymovements leaves a fixation's last sample out of its duration.
        durations = baseline[0]["offset"] - baseline[0]["onset"] + 1
        expected = durations.groupby(baseline[0]["trial"]).agg(["size", "sum"]).to_numpy()
        totals = pd.read_csv(ours[0]).groupby("item")[["fixation_count", "dwell_ms"]].sum()
        return {"equal_trials": (totals.to_numpy()[: len(expected)] == expected).all(axis=1).mean()}

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether `agreement` reports that all trials are equal."""
        return agreement["equal_trials"] == 1


def _generate_trial(rng: np.random.Generator) -> str:
    """Return the rows of a trial, in which `@` stands for the leading digits of each time."""
    rows, width = ["MSG\t@0000 TRIALID @"], _WORD_PIXELS // _LETTER_COUNT
    for index in range(_WORD_COUNT * _LETTER_COUNT):
        letter = chr(rng.integers(97, 123)) if index % _LETTER_COUNT else " "
        box = f"{index * width} 500 {(index + 1) * width} 580"
        rows += [f"MSG\t@0001 REGION CHAR {index} 1 {letter} {box}", "MSG\t@0001 DELAY 1 MS"]
    rows += ["MSG\t@0002 RECCFG CR 1000 2 0 R", "START\t@0010 \tRIGHT\tSAMPLES\tEVENTS"]
    rows += [
        f"{kind}\tGAZE\tRIGHT\tRATE\t1000.00\tTRACKING\tCR\tFILTER\t2"
        for kind in ("EVENTS", "SAMPLES")
    ]
    time = 10
    while time < _TRIAL_MS:
        duration, x = int(rng.integers(100, 400)), rng.uniform(1, _WORD_COUNT * _WORD_PIXELS - 1)
        end, saccade_end = time + duration, time + duration + 30
        samples = [f"@{ms:04}\t{x:7.1f}\t  540.0\t 1000.0\t..." for ms in range(time, saccade_end)]
        rows += [f"SFIX R   @{time:04}", *samples[:duration]]
        rows += [f"EFIX R   @{time:04}\t@{end - 1:04}\t{duration}\t{x:7.1f}\t  540.0\t   1000"]
        rows += [f"SSACC R  @{end:04}", *samples[duration:]]
        rows += [
            f"ESACC R  @{end:04}\t@{saccade_end - 1:04}\t30" + "\t  540.0" * 4 + "\t 2.00\t 150"
        ]
        time = saccade_end
    rows += [f"END\t@{time:04} \tSAMPLES\tEVENTS\tRES\t 44.00\t 44.00"]
    return "\n".join([*rows, f"MSG\t@{time:04} TRIAL_RESULT 0", ""])


BENCHMARK = Asc
