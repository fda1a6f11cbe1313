"""Streaming audio and video decoding with PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, get_args

import av
import numpy as np
import soxr

from askance.core.errors import AskanceError

StreamKind = Literal["audio", "video"]
MAX_HOURS = 3
MAX_FRAME_SIZE = 8192  # the side of a square frame; the limit applies to the area
_TOLERANCE_SECONDS = 0.5
# Some programs store 32-bit integers as floats. Larger values are corrupt, and would overflow.
_MAX_SAMPLE = 2.0**32
# A program that writes to a pipe cannot know the size, and declares about 2 or 4 GiB.
_UNKNOWN_RIFF_BYTES = 0x7FFF0000
_AUDIO_FORMAT = attrgetter("sample_rate", "format.name", "layout.name")
_TRUNCATED = "is truncated: it contains {}. Copy or export it again"


class ClipError(AskanceError):
    """An invalid clip at `path`.

    `cause` is the message without the path, so that it can be cached by the clip's content.
    """

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} {cause}")
        self.cause = cause


def get_stream_kinds(path: Path) -> list[StreamKind]:
    """Return the kinds of stream in the clip `path`: audio, video or both."""
    with _open_clip(path) as container:
        if kinds := [kind for kind in get_args(StreamKind) if _list_streams(container, kind)]:
            return kinds
    raise ClipError(path, "has no audio or video stream. Replace it")


def lacks_stream(path: Path, kind: StreamKind) -> bool:
    """Return whether the clip `path` has streams, but none of `kind`.

    An invalid file gives False, so that decoding it later reports the cause.
    """
    with suppress(ClipError):
        return kind not in get_stream_kinds(path)
    return False


def read_format(path: Path) -> dict[str, float]:
    """Return the resolution, frame rate, sample rate and duration that the clip `path` declares."""
    with _open_clip(path) as container:
        fields = {"duration_s": (container.duration or 0) / av.time_base}
        if _list_streams(container, "audio"):
            fields["sample_rate"] = _select_stream(path, container, "audio").cctx.sample_rate
        if _list_streams(container, "video"):
            video = _select_stream(path, container, "video")
            # The average rate varies with a clip's length.
            fields["frame_rate"] = round(float(video.guessed_rate or 0), 2)
            fields |= {"width": video.cctx.width, "height": video.cctx.height}
    return {name: value for name, value in fields.items() if value > 0}


def read_audio_blocks(path: Path, rate: int, block_samples: int) -> Iterator[np.ndarray]:
    """Yield the clip `path` as mono audio at `rate` Hz, in blocks of `block_samples` samples.

    The last block may be shorter.
    """
    buffer = np.empty(0, np.float32)
    for samples in _decode_mono(path, rate):
        buffer = np.concatenate([buffer, samples])
        while len(buffer) >= block_samples:
            yield buffer[:block_samples]
            buffer = buffer[block_samples:]
    if len(buffer):
        yield buffer


def _decode_mono(path: Path, rate: int) -> Iterator[np.ndarray]:
    """Downmix and resample as librosa does. FFmpeg's gain and filter would differ."""
    seconds = 0.0
    with _open_stream(path, "audio") as frames:
        # Broadcasts and concatenated files can change format mid-stream.
        for (source_rate, *_), group in groupby(frames, _AUDIO_FORMAT):
            resampler = soxr.ResampleStream(source_rate, rate, 1)
            chunker = av.AudioResampler(frame_size=2**16)
            for chunk in chain.from_iterable(map(chunker.resample, chain(group, [None]))):
                seconds += chunk.samples / source_rate
                _validate_duration(path, seconds)
                channels = _get_channels(chunk)
                if not (np.abs(channels) <= _MAX_SAMPLE).all():
                    cause = "has samples that are NaN or exceed 2**32 in magnitude. Export it again"
                    raise ClipError(path, cause)
                yield resampler.resample_chunk(channels.astype(np.float32, order="C").mean(axis=0))
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def _get_channels(frame: av.AudioFrame) -> np.ndarray:
    """Return one row per channel, in [-1, 1]. FFmpeg's conversion is limited to 64 channels."""
    samples = frame.to_ndarray()
    if frame.format.is_packed:
        samples = samples.reshape(frame.samples, -1).T
    if samples.dtype.kind == "f":
        return samples
    return samples / 2 ** (frame.format.bits - 1) - (samples.dtype.kind == "u")


def read_video_frames(path: Path) -> Iterator[tuple[float, av.VideoFrame]]:
    """Yield each frame of the clip `path`, with its time in seconds since the first frame."""
    start = None
    with _open_stream(path, "video") as frames:
        for frame in frames:
            if frame.time is None:
                raise ClipError(path, "has frames without timestamps. Save it as mp4 or mkv")
            start = frame.time if start is None else start
            _validate_duration(path, frame.time - start)
            _validate_frame_size(path, frame.width, frame.height)
            yield frame.time - start, frame


def get_upright_image(frame: av.VideoFrame) -> np.ndarray:
    """Return the RGB pixels of `frame`, rotated and mirrored as its display matrix specifies."""
    image = frame.to_ndarray(format="rgb24")
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix and np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)) < 0:
        image = image[::-1]
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


@contextmanager
def _open_stream(path: Path, kind: StreamKind) -> Iterator[Iterator[Any]]:
    with _open_clip(path) as container:
        stream = _select_stream(path, container, kind)
        _validate_header(path, container, stream)
        frames = _decode_frames(path, container, stream)
        if (first := next(frames, None)) is None:
            raise ClipError(path, f"has an empty {kind} stream. Export it again")
        yield chain([first], frames)


@contextmanager
def _open_clip(path: Path) -> Iterator[Any]:
    try:
        # Absolute, so that FFmpeg never parses a prefix of the name as a protocol.
        with av.open(str(path.absolute())) as container:
            yield container
    except av.FFmpegError as error:
        cause = f"cannot be decoded: {error.strerror}. Copy or export it again"
        raise ClipError(path, cause) from error


def _list_streams(container: Any, kind: StreamKind) -> list[Any]:
    streams, cover_art = getattr(container.streams, kind), av.stream.Disposition.attached_pic
    return [stream for stream in streams if not stream.disposition & cover_art]


def _select_stream(path: Path, container: Any, kind: StreamKind) -> Any:
    """Return the default stream. FFmpeg's choice weighs other flags too, so it only breaks ties."""
    streams, best = _list_streams(container, kind), container.streams.best(kind)
    if not streams:
        raise ClipError(path, f"has no {kind} stream")
    if not (readable := [stream for stream in streams if stream.cctx]):
        raise ClipError(path, f"has {kind} in a codec that cannot be read. Convert it to mp4")
    default = av.stream.Disposition.default
    return max(readable, key=lambda stream: (default in stream.disposition, stream == best))


def _validate_header(path: Path, container: Any, stream: Any) -> None:
    # Matroska counts its duration from zero, however late the first frame is.
    start = (container.start_time or 0) if _get_format(container) == "matroska" else 0
    _validate_duration(path, _get_declared_seconds(container) - start / av.time_base)
    if stream.type == "video":
        _validate_frame_size(path, stream.cctx.width, stream.cctx.height)
    size, declared = path.stat().st_size, _read_declared_size(path, container, stream)
    if size < declared - _TOLERANCE_SECONDS * container.bit_rate / 8:
        raise ClipError(path, _TRUNCATED.format(f"{size:,} of its {declared:,} bytes"))


def _validate_duration(path: Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600 + _TOLERANCE_SECONDS:
        limit = f"is longer than the limit of {MAX_HOURS} hours"
        raise ClipError(path, f"{limit}, at {seconds / 3600:.2f} hours or more. Trim it")


def _validate_frame_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_FRAME_SIZE**2:
        limit = f"over the limit of {MAX_FRAME_SIZE} x {MAX_FRAME_SIZE}. Scale it down"
        raise ClipError(path, f"has frames of {width} x {height} pixels, {limit}")


def _get_format(container: Any) -> str:
    """Return the first of FFmpeg's names for the format: mp4 is mov, and webm is matroska."""
    return container.format.name.partition(",")[0]


def _get_declared_seconds(container: Any) -> float:
    """Return 0 if FFmpeg estimates the duration from the file size, which can be far too high."""
    name, streams = _get_format(container), container.streams
    is_declared = (
        name in ("flac", "mov", "wav")
        # FFmpeg assigns an estimate to every stream, but a Matroska duration only to the container.
        or (name == "matroska" and not all(stream.duration for stream in streams))
        # The mp3 header that declares the duration also declares the encoder delay.
        or (name == "mp3" and container.start_time)
    )
    return (container.duration or 0) / av.time_base if is_declared else 0


def _read_declared_size(path: Path, container: Any, stream: Any) -> int:
    """Return the minimum file size in bytes that the header implies."""
    if _get_format(container) == "mov":
        indexes = [track.index_entries for track in container.streams if len(track.index_entries)]
        return max((index[-1].pos + index[-1].size for index in indexes), default=0)
    if _get_format(container) == "mp3":
        return round(_get_declared_seconds(container) * stream.cctx.bit_rate / 8)
    with path.open("rb") as file:
        is_riff, size = file.read(4) == b"RIFF", int.from_bytes(file.read(4), "little")
    return size + 8 if is_riff and size < _UNKNOWN_RIFF_BYTES else 0


def _decode_frames(path: Path, container: Any, stream: Any) -> Iterator[Any]:
    """Yield the frames of `stream`, then validate the duration against the longest stream."""
    end = 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream == stream:
            yield from packet.decode()
    declared = _get_declared_seconds(container)
    # A concatenated mp3 keeps its first part's header, and FFmpeg then estimates the duration.
    if end < declared - _TOLERANCE_SECONDS and _get_format(container) != "mp3":
        raise ClipError(path, _TRUNCATED.format(f"{end:.1f} of its {declared:.1f} s"))
