"""The audio features that the settings select."""

from functools import partial

from askance.core.config.features import AudioSettings
from askance.core.tables import Features
from askance.features.clips import ClipExtractor


def build_audio_extractor(settings: AudioSettings, device: str, precision: str) -> ClipExtractor:
    """Return a function from clips to their audio vectors.

    Args:
        settings: A speech encoder, or the recipe for MFCC, mel and prosody.
        device: Where a speech encoder runs: auto, cpu or cuda.
        precision: A speech encoder's precision: auto, fp32 or bf16.
    """
    # Imported on use: librosa and torch each take seconds, and only one is needed.
    if settings.encoder is None:
        from askance.features.audio.acoustic import extract_acoustic_features

        return partial(extract_acoustic_features, settings=settings)

    from askance.core.runtime import Runtime
    from askance.features.audio.speech import encode_speech
    from askance.features.audio.speech_encoder import SpeechEncoder
    from askance.features.pretrained import Checkpoint

    checkpoint, runtime = Checkpoint.resolve(settings.encoder), Runtime.select(device, precision)
    encoder = SpeechEncoder(checkpoint, settings.layers, runtime)
    options = {"layers": settings.layers, "precision": runtime.precision}
    metadata = checkpoint.get_metadata() | options
    return lambda clips: Features(encode_speech(clips, encoder).reshape(len(clips), -1), metadata)
