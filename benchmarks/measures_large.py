"""The `measures` benchmark with ten times as many fixations."""

from benchmarks.measures import Measures


class MeasuresLarge(Measures):
    """Word measures of 1,000 readers."""

    reader_count = 1000


BENCHMARK = MeasuresLarge
