"""Parallel map over clips, with errors collected per clip."""

import platform
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from askance.core.errors import AskanceError
from askance.core.parallel import parallel_map
from askance.features.media import ClipError

if TYPE_CHECKING:  # `askance keyframes` starts sooner without pandas
    from askance.core.tables import Features

ClipExtractor = Callable[[Sequence[Path]], "Features"]
type _Extract[Output] = Callable[[Path], Output]


def map_clips[Output](
    extract: _Extract[Output], clips: Sequence[Path], description: str, *, uses_torch: bool = False
) -> list[Output]:
    """Return `extract(clip)` for each clip, or raise one error that lists all invalid clips.

    Args:
        extract: The function to apply. It runs in threads, and on Ray nodes if configured.
        clips: The media files.
        description: The label of the progress bar.
        uses_torch: Whether `extract` runs a torch model, so that a Ray task needs its resources.
    """
    results = try_map_clips(extract, clips, description, uses_torch=uses_torch)
    if errors := [str(result) for result in results if isinstance(result, AskanceError)]:
        heading = f"cannot use {len(errors)} of {len(clips)} clips. Replace or exclude:"
        raise AskanceError("\n  ".join([heading, *errors]))
    return [result for result in results if not isinstance(result, AskanceError)]


def try_map_clips[Output](
    extract: _Extract[Output], clips: Sequence[Path], description: str, *, uses_torch: bool = False
) -> list[Output | AskanceError]:
    """Return `extract(clip)` for each valid clip, and an `AskanceError` for each invalid one.

    Args:
        extract: The function to apply. It runs in threads, and on Ray nodes if configured.
        clips: The media files.
        description: The label of the progress bar.
        uses_torch: Whether `extract` runs a torch model, so that a Ray task needs its resources.
    """

    def try_extract(clip: Path) -> Output | AskanceError:
        if message := _find_read_error(clip):
            raise AskanceError(f"{message} on {platform.node()}. Every node must share the clips")
        try:
            return extract(clip)
        except ClipError as error:
            return AskanceError(str(error))  # drops the traceback, which references frames

    # Checked on the driver, since a clip that is missing on only one node is not invalid.
    errors = {clip: AskanceError(message) for clip in clips if (message := _find_read_error(clip))}
    readable = [clip for clip in clips if clip not in errors]
    outputs = parallel_map(try_extract, readable, description, threaded=True, uses_torch=uses_torch)
    return [errors[clip] if clip in errors else outputs.pop(0) for clip in clips]


def _find_read_error(clip: Path) -> str | None:
    try:
        clip.open("rb").close()
    except FileNotFoundError:
        return f"{clip} is missing"
    except IsADirectoryError:
        return f"{clip} is a directory, not a clip"
    except OSError as error:
        return f"{clip} cannot be read: {error.strerror}"
    return None
