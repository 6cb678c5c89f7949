"""A report as one HTML file, without scripts or links."""

import base64
import io
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import matplotlib.image
import numpy as np

from keras_gibbs.report import blocks
from keras_gibbs_core.printing import printable


def render(title: str, sections: Sequence[blocks.Section]) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "chart": _chart,
        "image": _image,
    }
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(title=title, sections=sections)


def _as_text(value: Any) -> str:
    """Everything that the template prints passes through here, and is then escaped as HTML."""
    return printable(str(value))


def _address(buffer: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _chart(chart: blocks.Chart) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A name that the figure's font cannot spell is also in a table.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        chart.draw().savefig(buffer, format="png", dpi=200, metadata={"Software": None})
    return _address(buffer)


def _image(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    shades = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    matplotlib.image.imsave(buffer, shades, cmap="gray", format="png")
    return _address(buffer)
