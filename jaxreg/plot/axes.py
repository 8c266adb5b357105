"""What the figures share: the axes, the λ scale, and labels that show users' text as it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("jaxreg.plot needs matplotlib: pip install 'jaxreg[plot]'") from error


def axes_or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def scale_for_lams(ax: Axes, lams: np.ndarray) -> None:
    """A logarithmic x axis, with a short linear stretch down to λ = 0 if that is there."""
    if lams.all():
        ax.set_xscale("log")
    elif lams.any():
        smallest = 10 ** np.floor(np.log10(lams[lams > 0].min()))
        ax.set_xscale("symlog", linthresh=smallest)
        ax.set_xlim(-smallest / 3, 2 * lams.max())
    ax.set_xlabel("λ")


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any], **options: Any) -> None:
    # Set afterwards, since matplotlib reads "$…$" as mathematics and may drop a leading "_".
    box = ax.legend(handles, ["label"] * len(labels), fontsize="small", **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), parse_math=False, usetex=False)
