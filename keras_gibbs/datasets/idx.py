"""Folders of four IDX files, the format of MNIST."""

import gzip
import io
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from keras_gibbs_core.files import MAX_UNPACKED_BYTES
from keras_gibbs_core.samples.dataset import Dataset, Split, from_splits

FILES = tuple(
    f"{split}-{kind}-ubyte"
    for split in ("train", "t10k")
    for kind in ("images-idx3", "labels-idx1")
)


def holds_idx(folder: Path) -> bool:
    return any(_find(folder, name) for name in FILES)


def load_folder(folder: Path, name: str) -> Dataset:
    paths = []
    for stem in FILES:
        path = _find(folder, stem)
        if path is None:
            raise FileNotFoundError(f"{folder} lacks {stem} or {stem}.gz.")
        paths.append(path)
    train, test = _split(*paths[:2]), _split(*paths[2:])
    if train[0].shape[1:] != test[0].shape[1:]:
        raise ValueError(
            f"In {folder} the training images have shape {train[0].shape[1:]} and the test images "
            f"{test[0].shape[1:]}."
        )
    return from_splits(name, "IDX files", train, test)


def _find(folder: Path, stem: str) -> Path | None:
    # Some unpackers and mirrors write train-images.idx3-ubyte.
    names = [name + end for name in (stem, stem.replace("-idx", ".idx")) for end in ("", ".gz")]
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _split(images: Path, labels: Path) -> Split:
    x, y = _read(images, rank=3), _read(labels, rank=1)
    if len(x) != len(y):
        raise ValueError(f"{images} has {len(x)} images and {labels.name} has {len(y)} labels.")
    return x, y


def _read(path: Path, rank: int) -> np.ndarray:
    try:
        try:
            return _array(gzip.open(path), rank)
        except gzip.BadGzipFile:  # browsers unpack a download and keep its name
            return _array(path.open("rb"), rank)
    except (ValueError, EOFError, struct.error, zlib.error) as error:
        raise ValueError(f"{path} is damaged: {error}.") from None


def _array(file: io.BufferedIOBase, rank: int) -> np.ndarray:
    with file:
        if file.read(4) != bytes([0, 0, 8, rank]):
            raise ValueError(f"it does not start as an IDX file of bytes with {rank} axes")
        shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        size = math.prod(shape)
        if not 0 < size <= MAX_UNPACKED_BYTES:
            raise ValueError(f"its header gives the shape {shape}")
        content = file.read(size + 1)
    if len(content) != size:
        amount = "fewer" if len(content) < size else "more"
        raise ValueError(f"it holds {amount} values than its header's shape {shape}")
    return np.frombuffer(content, np.uint8).reshape(shape)
