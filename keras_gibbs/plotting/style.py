"""The look that all figures share."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import matplotlib
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from keras_gibbs_core import files

_DISTINCT_COLOURS = 10  # in the colour-blind palette


class _Figure(Figure):
    """A figure that pyplot does not hold on to, and that a notebook still shows."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


class _PlainLogLabels(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


@contextlib.contextmanager
def panels(
    columns: int, rows: int = 1, *, size: tuple[float, float] = (4.0, 3.3)
) -> Iterator[tuple[Figure, list[Any]]]:
    """Yield a figure and its axes. The user's own Matplotlib settings are left as they were."""
    # Names come from users, so a `$` must not start a formula.
    with sns.axes_style("whitegrid"), matplotlib.rc_context({"text.parse_math": False}):
        figure = _Figure((size[0] * columns, size[1] * rows), layout="constrained")
        yield figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def colours(count: int = _DISTINCT_COLOURS) -> list[Any]:
    """Colours that colour-blind readers can tell apart, or evenly spaced hues for more lines."""
    return sns.color_palette("colorblind" if count <= _DISTINCT_COLOURS else "husl", count)


def log_scale(axis: Any) -> None:
    """Matplotlib's own labels for a logarithmic axis are formulas, which are switched off here."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(_PlainLogLabels(minor_thresholds=(1, 0.4)))


def save(figure: Figure, path: files.PathLike) -> None:
    """Write a figure of a run or a sweep, in place of an earlier one."""
    with files.atomic(path, overwrite=True) as temporary:
        figure.savefig(temporary, dpi=110, metadata={"Software": None})
