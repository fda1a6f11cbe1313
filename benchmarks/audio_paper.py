"""`audio`, with the paper's recipe in askance and in the baseline."""

from askance.core.config.features import PAPER_AUDIO
from benchmarks.audio import Audio


class PaperAudio(Audio):
    """`Audio` with the settings `PAPER_AUDIO`."""

    settings = PAPER_AUDIO


BENCHMARK = PaperAudio
