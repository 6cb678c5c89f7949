"""The scale of images. The same picture is another input as bytes than as fractions."""

from typing import Any, Literal

import numpy as np

from keras_gibbs_core.samples import containers, hashing

Scale = Literal["0 to 1", "0 to 255"]
NOTES = {
    "0 to 1": "The counted inputs run from 0 to 1, so divide an image's bytes by 255 for this model.",
    "0 to 255": "The counted inputs run from 0 to 255, so pass an image's bytes unscaled.",
}
# Resizing may overshoot 1 a little, and no picture in bytes stays below this.
_LARGEST_FRACTION = 4.0
_SMALLEST = -0.25
_HEAD = 200
# The hashes of the photos that this process decoded at a reduced size, which no array can tell.
_DRAFTS: set[int] = set()
# For the hash of each large photo that it decoded in full, the hash of its draft.
_DRAFT_OF: dict[int, int] = {}


def may_be_images(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.ndim > 2 and x.size > 0 and x.dtype.kind in "biuf"


def scale_of(x: Any) -> Scale | None:
    """None if `x` is not one array of images on either scale."""
    if not may_be_images(x) or not x.min() >= 0:
        return None
    if x.max() <= 1 and x.dtype != np.uint8:
        return "0 to 1"
    return "0 to 255" if _LARGEST_FRACTION < x.max() <= 255 else None


def is_on_other_scale(certified: Scale, largest: Any, smallest: Any = 0) -> Any:
    """Whether images with these extremes, numbers or tensors, are on the other scale or centred."""
    is_centred = smallest < _SMALLEST
    if certified == "0 to 1":
        return (largest > _LARGEST_FRACTION) | is_centred
    return ((largest > 0) & (largest <= 1)) | is_centred


def refusal(certified: Scale) -> str:
    return f"These inputs are not on the scale that was certified. {NOTES[certified]}"


def refuse_other_scale(certified: Scale | None, x: Any) -> None:
    if certified is None:
        return
    x = containers.as_plain(x)
    if isinstance(x, list) and len({getattr(image, "shape", None) for image in x}) == 1:
        x = np.asarray(x[:_HEAD])
    if may_be_images(x) and is_on_other_scale(certified, x.max(), x.min()):
        raise ValueError(refusal(certified))


def unit_features(x: np.ndarray) -> np.ndarray:
    """Scale images of bytes to [0, 1], and drop a grey image's channel axis."""
    if x.ndim == 4 and x.shape[-1] == 1:
        x = x[..., 0]
    if x.dtype == np.uint8 and x.ndim > 2 and x.max(initial=0) > 1:  # one-hot rows are no pictures
        return np.divide(x, 255, dtype=np.float32)
    return x.astype(np.float32, copy=False)


def on_scale(certified: Scale | None, x: Any) -> Any:
    """Images that `unit_features` scaled, as the certified model takes them."""
    if certified != "0 to 255" or scale_of(x) != "0 to 1":
        return x
    unscaled = np.round(x * 255)
    were_bytes = np.array_equal(np.divide(unscaled, 255, dtype=np.float32), x)
    return unscaled if were_bytes else x


def note_decoding(drafts: np.ndarray, in_full: np.ndarray | None) -> None:
    """Remember large photos as images of bytes, and the same ones decoded in full if they were."""
    if in_full is None:
        _DRAFTS.update(_hashes(drafts))
        return
    hashes = _hashes(in_full)
    _DRAFT_OF.update(zip(hashes, _hashes(drafts), strict=True))
    _DRAFTS.difference_update(hashes)


def _hashes(photos: np.ndarray) -> list[int]:
    """Each photo's hash on one scale, and then on the other."""
    blocks = [hashing.Block(x) for x in (photos, unit_features(photos))]
    return [each for block in blocks for each in hashing.row_hashes([block], len(photos)).tolist()]


def decodings(hashes: np.ndarray) -> list[np.ndarray]:
    """These row hashes, and what they would be if the photos among them had been decoded as drafts."""
    if not _DRAFT_OF or _DRAFT_OF.keys().isdisjoint(hashes.tolist()):
        return [hashes]
    return [hashes, np.array([_DRAFT_OF.get(each, each) for each in hashes.tolist()], np.uint64)]


def has_drafts(hashes: np.ndarray) -> bool:
    return bool(_DRAFTS) and not _DRAFTS.isdisjoint(hashes.tolist())
