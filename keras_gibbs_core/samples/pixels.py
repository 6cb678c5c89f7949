"""The scale of images. The same picture is another input as bytes than as fractions."""

import warnings
from typing import Any, Literal

import numpy as np

Scale = Literal["0 to 1", "0 to 255"]
NOTES = {
    "0 to 1": "The counted inputs run from 0 to 1, so divide an image's bytes by 255 for this model.",
    "0 to 255": "The counted inputs are whole numbers from 0 to 255, so pass an image's bytes unscaled.",
}


def may_be_images(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.ndim > 2 and x.size > 0 and x.dtype.kind in "biuf"


def fits(scale: Scale, x: np.ndarray) -> bool:
    if scale == "0 to 1":
        return bool(x.min() >= 0 and x.max() <= 1)
    is_in_range = x.min() >= 0 and x.max() <= 255
    return bool(is_in_range and (x.dtype.kind != "f" or (x == np.round(x)).all()))


def scale_of(x: Any) -> Scale | None:
    """None if `x` is not one array of images on either scale."""
    if not may_be_images(x):
        return None
    if x.dtype != np.uint8 and fits("0 to 1", x):
        return "0 to 1"
    return "0 to 255" if fits("0 to 255", x) else None


def warn_of_other_scale(certified: Scale | None, x: Any) -> None:
    if certified is None or not may_be_images(x) or fits(certified, x):
        return
    if found := scale_of(x):
        warnings.warn(
            f"These inputs run from {found}, and the guarantee does not cover them. "
            f"{NOTES[certified]}",
            stacklevel=4,
        )


def on_scale(certified: Scale | None, x: Any) -> Any:
    """Images that a reader scaled to [0, 1], as the certified model takes them."""
    if certified != "0 to 255" or scale_of(x) != "0 to 1":
        return x
    unscaled = np.round(x * 255)
    were_bytes = np.array_equal(np.divide(unscaled, 255, dtype=np.float32), x)
    return unscaled if were_bytes else x
