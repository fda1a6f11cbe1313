from askance.core.config.params import Params
from askance.core.process import configure_runtime
from askance.core.stage import Metrics
from askance.features.clip_tables import write_clip_features
from askance.features.clips import ClipExtractor


def main(params: Params, corpus: str) -> Metrics:
    """Extract the video features of `corpus`, by `params`."""

    def load_extractor() -> ClipExtractor:
        from askance.features.video.extractor import VideoEncoder

        return VideoEncoder(params.video, configure_runtime(params.device, params.precision)).encode

    return write_clip_features(corpus, "video", load_extractor)
