from askance.core.config.params import Params
from askance.core.process import configure_runtime
from askance.core.stage import Metrics
from askance.features.audio.extractor import build_audio_extractor
from askance.features.clip_tables import write_clip_features
from askance.features.clips import ClipExtractor


def main(params: Params, corpus: str) -> Metrics:
    """Extract the audio features of `corpus`, by `params`."""

    def load_extractor() -> ClipExtractor:
        if params.audio.encoder:
            configure_runtime(params.device, params.precision)
        return build_audio_extractor(params.audio, params.device, params.precision)

    return write_clip_features(corpus, "audio", load_extractor)
