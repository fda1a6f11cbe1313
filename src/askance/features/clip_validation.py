"""Validation of all clips before feature extraction."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from askance.core.cache import ArrayCache, Arrays
from askance.core.config.features import SAMPLE_RATE
from askance.core.errors import AskanceError
from askance.core.files import hash_file
from askance.features.clips import try_map_clips
from askance.features.media import ClipError, StreamKind, get_stream_kinds, read_audio_blocks
from askance.features.video.keyframes import select_keyframes

# The same decoding as in the extractors, so that they cannot fail on a validated clip.
_DECODERS: dict[StreamKind, Callable[[Path], object]] = {
    "audio": lambda clip: deque(read_audio_blocks(clip, SAMPLE_RATE, SAMPLE_RATE), maxlen=0),
    "video": lambda clip: select_keyframes(clip, 1),
}


def find_clip_errors(
    clips: Sequence[Path], groups: Iterable[Collection[Path]] = ()
) -> dict[Path, str]:
    """Return a one-line message, with the path and every cause, for each invalid one of `clips`.

    The valid clips all have the same stream kinds. A damaged clip does not affect which kinds are
    required, and neither do the clips that share one of `groups`, such as an item, with it.
    """
    cache = ArrayCache(__file__, ("av", "soxr"), None)

    def get_stream_errors(clip: Path) -> dict[str, str]:
        # FFmpeg uses the suffix when the content does not determine the format.
        key = [hash_file(clip), clip.suffix]
        streams = cache.get_or_compute(key, lambda: _decode_streams(clip))
        return {kind: cause.tobytes().decode() for kind, cause in streams.items()}

    unique_clips = list(dict.fromkeys(clips))
    outputs = try_map_clips(get_stream_errors, unique_clips, "clips")
    results = dict(zip(unique_clips, outputs, strict=True))
    intact = {
        clip: tuple(sorted(result))
        for clip, result in results.items()
        if isinstance(result, dict) and not any(result.values())
    }
    # A clip may belong to several groups, and counts if any of them is intact.
    groups = list(groups)
    excluded = {clip for group in groups for clip in group}.difference(
        *(group for group in groups if all(clip in intact for clip in group))
    )
    missing = _describe_required_streams(
        {clip: kinds for clip, kinds in intact.items() if clip not in excluded}
    )
    errors = {}
    for clip, result in results.items():
        if isinstance(result, AskanceError):
            errors[clip] = str(result)
            continue
        messages = (message for _, message in sorted((missing | result).items()))
        if causes := dict.fromkeys(filter(None, messages)):
            errors[clip] = f"{clip} {'. It also '.join(causes)}"
    return errors


def _describe_required_streams(kinds_by_clip: Mapping[Path, tuple[str, ...]]) -> dict[str, str]:
    """Return the error message for a clip without it, for each stream kind that is required."""
    if not (counts := Counter(kinds_by_clip.values())):
        return {}
    # The union of audio-only and video-only clips' kinds would make every clip invalid.
    required = max(sorted(counts), key=lambda kinds: (len(kinds), counts[kinds]))
    example = next(clip for clip, kinds in kinds_by_clip.items() if kinds == required)
    return {
        kind: f"has no {kind} stream, unlike other clips, such as {example.name}"
        for kind in required
    }


def _decode_streams(clip: Path) -> Arrays:
    """Return the UTF-8 error message for each stream kind in `clip`, empty if it decodes."""
    causes = dict.fromkeys(get_stream_kinds(clip), "")
    for kind in causes:
        try:
            _DECODERS[kind](clip)
        except ClipError as error:
            # I/O and memory errors may be transient, so they are not cached.
            if isinstance(error.__cause__, OSError | MemoryError):
                raise
            causes[kind] = error.cause
    return {kind: np.frombuffer(cause.encode(), "u1") for kind, cause in causes.items()}
