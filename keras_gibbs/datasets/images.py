"""A folder of images, with a subfolder for each class."""

import dataclasses
import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageMode, ImageOps

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.files import MAX_UNPACKED_BYTES, files_below
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.samples.files import Reading, as_dataset
from keras_gibbs_core.samples.folders import CLUTTER, is_hidden
from keras_gibbs_core.samples.labels import Labels, typed
from keras_gibbs_core.samples.pixels import note_decoding, unit_features
from keras_gibbs_core.samples.sample import Sample

Size = int | Sequence[int]
Listing = dict[str, list[Path]]  # the images of each class

# Pillow would hand some other formats to outside programs.
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP")
_SUFFIXES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_TEST_FOLDERS = ("test", "validation", "valid", "val")
_LARGEST_KEPT = 128
_DEFAULT_SIZE = (64, 64)
# A draft keeps at least this many times the wanted side, as Pillow's own thumbnails do.
_DRAFT_MARGIN = 2
_UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def holds_images(folder: Path) -> bool:
    """Whether images of at least two classes lie in the folder's subfolders."""
    classes = _listing(_split_folders(folder)[0]).values() if folder.is_dir() else ()
    return sum(any(path.suffix.lower() in _SUFFIXES for path in paths) for paths in classes) > 1


def load_folder(folder: Path, reading: Reading, image_size: Size | None) -> Dataset:
    """Read every image, and hold out the `test` subfolder or else a random share."""
    roots = _split_folders(folder)
    listings = [_listing(root) for root in roots]
    names = reading.options.class_names or _class_names(listings)
    labelled = [(path, name) for part in listings for name, paths in part.items() for path in paths]
    for path, name in labelled:
        if name not in names:
            raise ValueError(f"{path} is of class {name!r}, which is not among {list(names)}.")
    numbers = {name: number for number, name in enumerate(names)}
    codes = np.array([numbers[name] for _, name in labelled])
    labels = Labels("The folder", codes, typed(names), is_literal=True)
    notes = _left_out(roots, len(labelled))
    x = _pixels([path for path, _ in labelled], image_size, reading.options.draft, notes)
    samples = [Sample(x, labels, file_names=np.array([path.name for path, _ in labelled], object))]
    if len(roots) > 1:
        is_test = np.arange(len(x)) >= sum(map(len, listings[0].values()))
        samples = [samples[0].take(np.flatnonzero(rows)) for rows in (~is_test, is_test)]
        notes.append(f"The test images are those in {roots[1].name}/.")
    reading = dataclasses.replace(reading, options=reading.options.updated(class_names=names))
    return as_dataset(folder.resolve().name, "a folder of images", samples, reading, notes)


def _split_folders(folder: Path) -> list[Path]:
    """The folder of the training classes, and that of the test classes if there is one."""
    inside = {path.name.lower(): path for path in _subfolders(folder)}
    if "train" not in inside or len(_listing(inside["train"])) < 2:  # "train" may be a class
        return [folder]
    tests = [inside[name] for name in _TEST_FOLDERS if name in inside and _listing(inside[name])]
    return [inside["train"], *tests[:1]]


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_dir() and not is_hidden(path.name)]


def _files(folder: Path) -> list[Path]:
    """The visible files, in an order that does not depend on the operating system."""
    return sorted(filter(Path.is_file, files_below(folder, is_hidden)), key=lambda path: path.parts)


def _listing(root: Path) -> Listing:
    listing: Listing = {}
    for folder in _subfolders(root):
        if paths := [path for path in _files(folder) if path.suffix.lower() not in CLUTTER]:
            # macOS stores accents in names as separate characters.
            listing.setdefault(unicodedata.normalize("NFC", folder.name), []).extend(paths)
    return dict(sorted(listing.items()))


def _class_names(listings: Sequence[Listing]) -> tuple[str, ...]:
    names = sorted({name for listing in listings for name in listing})
    return tuple(sorted(names, key=int) if all(map(str.isdecimal, names)) else names)


def _left_out(roots: Sequence[Path], images: int) -> list[str]:
    others = sum(len(_files(root)) for root in roots) - images
    note = f"Left out {others} file(s) that are in no class's folder, or only describe the images."
    return [note] if others > 0 else []


def _pixels(
    paths: Sequence[Path], image_size: Size | None, draft: bool, notes: list[str]
) -> np.ndarray:
    sizes, greys = zip(*map(_header, paths), strict=True)
    if image_size is not None:
        sides = image_size if isinstance(image_size, Sequence) else (image_size, image_size)
        size = tuple(checks.count(side, "image_size") for side in sides)
        if len(size) != 2:
            raise ValueError(f"`image_size` is a side, or (height, width). Received: {image_size}.")
    elif len(set(sizes)) == 1 and max(sizes[0]) <= _LARGEST_KEPT:
        size = sizes[0]
    else:
        size = _DEFAULT_SIZE
        notes.append(f"Images are resized to {size[0]} × {size[1]}; `image_size` chooses another.")
    is_grey = all(greys)
    shape = (len(paths), *size) if is_grey else (len(paths), *size, 3)
    if (needed := 4 * math.prod(shape)) > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"The images would take {needed:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}. "
            "Choose a smaller `image_size`."
        )
    pixels = np.empty(shape, np.uint8)

    def decode(row: int, least_side: int | None) -> bool:
        """Fill in a row, and say whether its file was decoded at a reduced size."""
        image = _upright_on_white(paths[row], least_side).convert("L" if is_grey else "RGB")
        pixels[row] = image.resize((size[1], size[0]), Image.Resampling.BILINEAR)
        return math.prod(image.size) < math.prod(sizes[row])

    # A model knows a large photo by its draft, so that is made even where it is not wanted.
    large = [row for row in range(len(paths)) if decode(row, _DRAFT_MARGIN * max(size))]
    drafts = pixels[large]
    for row in () if draft else large:
        decode(row, None)
    note_decoding(drafts, None if draft else pixels[large])
    if draft and large:
        notes.append(
            f"Decoded {len(large):,} large JPEG file(s) at a reduced size. Pass draft=False for a "
            "model or a certificate of release 0.2, which was made from photos decoded in full."
        )
    return unit_features(pixels)


def _header(path: Path) -> tuple[tuple[int, ...], bool]:
    """The image's height and width, and whether it is grey."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            mode = ImageMode.getmode(image.mode)
            size = (image.height, image.width)
    except _UNREADABLE as error:
        raise ValueError(
            f"{path} is damaged, or is not an image of a format in {_FORMATS}. Convert it, or move it "
            f"out if it is no example: {error}"
        ) from None
    if np.dtype(mode.typestr).itemsize > 1:
        raise ValueError(f"{path} has more than 8 bits a value. Save such images in an .npz file.")
    return size, mode.basemode == "L"


def _upright_on_white(path: Path, least_side: int | None) -> Image.Image:
    """The image as a viewer shows it. A JPEG is decoded down to `least_side`, if that is given."""
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            if least_side is not None:
                stored.draft(None, (least_side, least_side))
            image = ImageOps.exif_transpose(stored.convert("RGBA"))
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    except _UNREADABLE as error:
        raise ValueError(f"{path} is damaged: {error}") from None
