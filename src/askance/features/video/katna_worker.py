"""Script that saves Katna's key frames of a clip, as RGB, in the working directory."""

import multiprocessing
import sys

import numpy as np

OUTPUT = "keyframes.npz"


class _Writer:
    def write(self, clip: str, frames: list[np.ndarray]) -> None:
        np.savez(OUTPUT, *(frame[..., ::-1] for frame in frames))


def set_fork_start_method() -> None:
    """Fork workers on Linux: Katna starts pools per clip, and spawned workers repeat imports."""
    multiprocessing.set_start_method("fork" if sys.platform == "linux" else None, force=True)


if __name__ == "__main__":
    from Katna.video import Video

    set_fork_start_method()
    _, clip, limit = sys.argv
    Video().extract_video_keyframes(no_of_frames=int(limit), file_path=clip, writer=_Writer())
