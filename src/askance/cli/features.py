"""`askance features`: the pipeline's extractors, on any files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, echo

from askance.cli.options import (
    Clips,
    Device,
    Encoding,
    Force,
    MaxFrames,
    Model,
    Output,
    Precision,
    SelectorOption,
    validate_overwrite,
)
from askance.core.config.features import AudioSettings, MelUnit, TextSettings, VideoSettings
from askance.core.errors import AskanceError
from askance.core.process import configure_runtime

if TYPE_CHECKING:
    from askance.core.tables import Features

app = Typer(help="Write a table with the columns id and vector.", no_args_is_help=True)

_SPEECH_MODEL = Option(help="A Whisper or wav2vec2 model: a Hugging Face name, or a directory.")
_LAYER = Option(min=1, help="A layer of --model to pool. Repeatable.", show_default="1")
_SEPARATE_VOCALS = Option(help="Remove repeating background first, as the paper does.")
_MAX_FREQUENCY = Option(help="The upper edge of the mel bands. The paper uses 11025.")


@app.command("text")
def extract_text_features(
    files: Annotated[list[str], Argument(help="Files with one text per line.")],
    output: Output,
    model: Model = TextSettings.encoder,
    encoding: Encoding = None,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Extract the mean of an encoder's last four layers. An id is FILE:LINE."""
    from askance.data.tabular.text import read_text
    from askance.features.text import TextEncoder

    validate_overwrite(output, _is_feature_table, force=force)
    texts = {
        f"{file}:{number}": " ".join(line.split())
        for file in files
        for number, line in enumerate(read_text(Path(file), encoding).split("\n"), start=1)
        if line.strip()
    }
    if not texts:
        raise AskanceError(f"there is no text in {', '.join(files)}")
    encoder = TextEncoder(TextSettings(encoder=model), configure_runtime(device, precision))
    _write_table(output, list(texts), encoder.encode(encoder.tokenize_utterances(texts)))


@app.command("audio")
def extract_audio_features(
    clips: Clips,
    output: Output,
    model: Annotated[str | None, _SPEECH_MODEL] = AudioSettings.encoder,
    layer: Annotated[list[int] | None, _LAYER] = None,
    separate_vocals: Annotated[bool, _SEPARATE_VOCALS] = AudioSettings.separate_vocals,
    mel_unit: Annotated[MelUnit, Option(help="The paper uses power.")] = AudioSettings.mel_unit,
    max_frequency_hz: Annotated[int, _MAX_FREQUENCY] = AudioSettings.max_frequency_hz,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Extract 128 MFCC, 128 mel and 35 prosody values, or --model's. An id is the clip's path."""
    from askance.core.config.loading import parse_settings
    from askance.features.audio.extractor import build_audio_extractor

    validate_overwrite(output, _is_feature_table, force=force)
    pooling = {"encoder": model, "layers": layer or AudioSettings.layers}
    spectra = {"mel_unit": mel_unit, "max_frequency_hz": max_frequency_hz}
    values = {**pooling, **spectra, "separate_vocals": separate_vocals}
    settings = parse_settings(AudioSettings, values)
    if model:
        configure_runtime(device, precision)
    extract_features = build_audio_extractor(settings, device, precision)
    _write_table(output, clips, extract_features(list(map(Path, clips))))


@app.command("video")
def extract_video_features(
    clips: Clips,
    output: Output,
    model: Model = VideoSettings.encoder,
    selector: SelectorOption = VideoSettings.selector,
    max_frames: MaxFrames = VideoSettings.max_frames,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Extract a ResNet's pool5, averaged over key frames. An id is the clip's path."""
    from askance.features.video.extractor import VideoEncoder

    validate_overwrite(output, _is_feature_table, force=force)
    settings = VideoSettings(encoder=model, selector=selector, max_frames=max_frames)
    encoder = VideoEncoder(settings, configure_runtime(device, precision))
    _write_table(output, clips, encoder.encode(list(map(Path, clips))))


def _is_feature_table(path: Path) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        schema = pq.read_schema(path)
    except pa.ArrowInvalid:
        return False
    return schema.names == ["id", "vector"] and b"askance" in (schema.metadata or {})


def _write_table(output: Path, ids: list[str], features: "Features") -> None:
    import pandas as pd

    from askance.core.tables import write_features

    write_features(output, pd.DataFrame({"id": ids}), features)
    echo(f"{output}: {len(ids)} x {features.vectors.shape[1]} values")
