"""Benchmark of `askance measures` on a generated Data Viewer report, including process startup."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.baselines.measures import MEASURES, write_word_measures
from benchmarks.benchmark import Benchmark, Options, Run

_READER_FIXATIONS, _TRIAL_FIXATIONS, _WORD_COUNT, _EXTRA_COLUMNS = 10_000, 50, 40, 32


class Measures(Benchmark):
    """Word measures of `reader_count` readers. The baseline processes only the first reader."""

    reader_count = 100

    def __init__(self, options: Options) -> None:
        """Write the reports to `options.scratch_directory`; `options.toy` makes them small."""
        super().__init__(options)
        reader_count, count = (2, 500) if options.toy else (self.reader_count, _READER_FIXATIONS)
        self._full, self._subset = (
            options.scratch_directory / "all.txt",
            options.scratch_directory / "one.txt",
        )
        rng = np.random.default_rng(0)
        for index in range(reader_count):
            text = _generate_report(f"P{index}", count, rng).to_csv(
                sep="\t", index=False, header=not index, na_rep=".", decimal=",", quotechar="'"
            )
            for path in [self._full] if index else [self._full, self._subset]:
                with path.open("a", encoding="utf-8") as file:
                    file.write(text)
        self.baseline_fraction = 1 / reader_count
        self.rounds = [
            options.scratch_directory / f"{i}.csv" for i in range(1 if options.toy else 3)
        ]
        size_mb = self._full.stat().st_size / 1e6
        self.description = f"{reader_count * count:,} fixations in {size_mb:.0f} MB"

    def load_askance(self) -> Run:
        """Return a function that runs the command on the full report in a subprocess."""
        return partial(run_measures, self._full)

    def load_baseline(self) -> Run:
        """Return a function that runs the reference loop on the first reader's report."""

        def run(output: Path) -> Path:
            write_word_measures(self._subset, path := output.with_suffix(".baseline"))
            return path

        return run

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the fraction of rows in `baseline`'s first output that equal those in `ours`."""
        expected = pd.read_csv(baseline[0])[["item", "word", *MEASURES]]
        actual = pd.read_csv(ours[0], nrows=len(expected))[list(expected)]
        return {"equal_rows": (actual == expected).all(axis=1).mean()}

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether `agreement` reports that all rows are equal."""
        return agreement["equal_rows"] == 1


def run_measures(export: Path, output: Path) -> Path:
    """Write the word measures of `export` to `output` in a subprocess, and return `output`."""
    command = [sys.executable, "-c", "from askance.cli.main import main; main()", "measures"]
    subprocess.run([*command, export, "--level", "word", "-o", output], check=True)
    return output


def _generate_report(reader: str, count: int, rng: np.random.Generator) -> pd.DataFrame:
    shape = (count // _TRIAL_FIXATIONS, _TRIAL_FIXATIONS)
    saccades = rng.choice([-4, -1, 0, 1, 2], shape, p=[0.03, 0.1, 0.17, 0.45, 0.25])
    areas = pd.Series(saccades.cumsum(axis=1).ravel() % _WORD_COUNT + 1, dtype="Int64")
    areas, trials = areas.mask(rng.random(count) < 0.03), np.arange(count) // _TRIAL_FIXATIONS + 1
    # Data Viewer does not double the quotes inside a label.
    prefixes = np.where(rng.random(count) < 0.02, '""wörd', '"wörd')
    extra = rng.uniform(0, 2000, (_EXTRA_COLUMNS, count)).round(2)
    columns = {
        "RECORDING_SESSION_LABEL": f'"{reader}"',
        "TRIAL_INDEX": trials,
        "CURRENT_FIX_INDEX": np.arange(count) % _TRIAL_FIXATIONS + 1,
        "CURRENT_FIX_DURATION": rng.integers(60, 600, count),
        "CURRENT_FIX_X": extra[0],
        "CURRENT_FIX_Y": extra[1],
        "CURRENT_FIX_INTEREST_AREA_ID": areas,
        "CURRENT_FIX_INTEREST_AREA_LABEL": prefixes + (areas * trials).astype("str") + '"',
        **{f"NEXT_SAC_{index}": values for index, values in enumerate(extra)},
    }
    return pd.DataFrame(columns)


BENCHMARK = Measures
