"""Settings of feature extraction. The defaults follow Predict and Use, except for audio."""

from dataclasses import dataclass, field
from typing import Literal

from askance.core.config.base import Settings, validate_distinct_numbers

Selector = Literal["pyav", "katna"]
MelUnit = Literal["db", "power"]
DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # for users' texts
ACOUSTIC_ENCODER = "mfcc+mel+prosody"  # the name in results if there is no speech encoder
ACOUSTIC_SETTINGS = ("separate_vocals", "mel_unit", "max_frequency_hz", "segment_seconds")
SAMPLE_RATE = 22_050  # of MFCC, mel and prosody, in Hz
_NYQUIST_HZ = SAMPLE_RATE // 2


@dataclass(frozen=True, kw_only=True)
class TextSettings(Settings):
    """The `text` section of the params.

    Attributes:
        encoder: A Hugging Face model name or a local directory.
        last_layers: The number of final hidden layers to average.
    """

    encoder: str = "facebook/bart-large"
    last_layers: int = field(default=4, metadata={"ge": 1})


@dataclass(frozen=True, kw_only=True)
class AudioSettings(Settings):
    """The `audio` section of the params.

    Attributes:
        encoder: A speech encoder, which replaces MFCC, mel and prosody. It excludes every other
            setting but `layers`.
        layers: The layers of `encoder` to pool, numbered from 1.
        separate_vocals: Whether to remove the repeating background first.
        mel_unit: The scale of the mel bands.
        max_frequency_hz: The upper edge of the mel bands. Below 2000, some of the 128 would be
            empty.
        segment_seconds: The length of the segments whose features are averaged.
    """

    encoder: str | None = None
    layers: tuple[int, ...] = (1,)
    # On sitcom clips, separation keeps a median of 7% of the energy, and loses speech with it.
    separate_vocals: bool = False
    mel_unit: MelUnit = "db"
    # Above 7000 Hz, the spectrum depends more on a clip's resampler and codec than on its speech.
    max_frequency_hz: int = field(default=7000, metadata={"ge": 2000, "le": _NYQUIST_HZ})
    segment_seconds: float = field(default=1.0, metadata={"ge": 0.1})

    def __post_init__(self) -> None:
        validate_distinct_numbers("layers", self.layers)
        condition = "without an encoder" if self.encoder is None else "with an encoder"
        for name in ("layers",) if self.encoder is None else ACOUSTIC_SETTINGS:
            if (value := getattr(self, name)) != getattr(AudioSettings, name):
                raise ValueError(f"{name} has no effect {condition}; got {value}")


PAPER_AUDIO = AudioSettings(separate_vocals=True, mel_unit="power", max_frequency_hz=_NYQUIST_HZ)


@dataclass(frozen=True, kw_only=True)
class VideoSettings(Settings):
    """The `video` section of the params.

    Attributes:
        encoder: A ResNet, as a Hugging Face model name or a local directory.
        selector: The key frame selector.
        max_frames: The maximum number of key frames per clip.
    """

    encoder: str = "microsoft/resnet-152"
    selector: Selector = "pyav"
    max_frames: int = field(default=5, metadata={"ge": 1})
