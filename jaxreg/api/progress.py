"""A progress bar for long runs."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

_DELAY_SECONDS = 1.5
_COUNTING = threading.Lock()


def check_progress(show: Any) -> None:
    if not (show is None or isinstance(show, bool | np.bool_)):
        raise ValueError(f"progress must be True, False or None; got {show!r}")


class Progress:
    """Counts fits. Stages that run inside another share its bar, and add to its total."""

    def __init__(self, show: bool | None) -> None:
        self._show = show
        self._bar: Any = None
        self._done = 0.0

    @contextlib.contextmanager
    def stage(self, fits: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._bar is not None:
                self._bar.total += fits
            elif self._show or (self._show is None and _is_watched()):
                self._bar, self._done = _new_bar(fits, forced=bool(self._show)), 0.0
                stack.callback(self._close)
            yield
            self.advance(np.inf)

    def advance(self, fits: float) -> None:
        if self._bar is not None:
            # Padded blocks and fits that are redone would count past the total.
            with _COUNTING:
                self._done = min(self._done + fits, self._bar.total)
                self._bar.update(round(self._done) - self._bar.n)

    def _close(self) -> None:
        bar, self._bar = self._bar, None
        bar.close()


def _is_watched() -> bool:
    """Whether a person is likely to see stderr. In a cluster the first process speaks for all."""
    terminal = sys.stderr is not None and sys.stderr.isatty()
    notebook = "ipykernel" in sys.modules
    return (terminal or notebook) and jax.process_index() == 0


def _new_bar(total: int, forced: bool) -> Any:
    # Text in notebooks too: tqdm's widget warns where ipywidgets is missing.
    from tqdm import tqdm

    delay = 0 if forced else _DELAY_SECONDS
    return tqdm(total=total, unit="fit", desc="jaxreg", delay=delay, leave=forced, miniters=1)
