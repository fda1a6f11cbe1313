"""Progress bars on standard error."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def show_progress[Step](steps: Iterable[Step], description: str, total: int) -> Iterable[Step]:
    """Iterate over `steps` with a progress bar labelled `description` that counts to `total`.

    The bar appears after a delay, and refreshes less often if standard error is not a terminal.
    """
    delay_s, interval_s = (1, 0.2) if sys.stderr.isatty() else (10, 30)
    return tqdm(steps, description, total, leave=False, delay=delay_s, mininterval=interval_s)
