"""A progress bar for long runs."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

_DELAY_SECONDS = 1.5


@contextlib.contextmanager
def progress_bar(total: int, show: bool | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that counts finished fits. By default only a person sees the bar."""
    if show is False or (show is None and not (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda _: None
        return
    delay = 0 if show else _DELAY_SECONDS
    with tqdm(total=total, unit="fit", desc="jaxreg", delay=delay, leave=bool(show)) as bar:
        # Padded blocks and fits that are redone count past the total.
        yield lambda done: bar.update(min(round(done), total - bar.n))
        bar.update(total - bar.n)
