"""Finding a data set by its name or path."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_gibbs.datasets import catalogue, idx, images, mnist
from keras_gibbs.datasets.diagonals import diagonals
from keras_gibbs_core.samples import files, premises
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.tables import grids
from keras_gibbs_core.tables.options import Options

_BUILT_IN = ("diagonals", "mnist_sample")


def load(
    name: str | os.PathLike[str],
    *,
    data_dir: str | os.PathLike[str] | None = None,
    seed: int = 0,
    image_size: images.Size | None = None,
    draft: bool = True,
    assume: str | Sequence[str] | None = None,
    **options: Any,
) -> Dataset:
    """Load a data set. One set is never swapped for another, and a path never leads to a download.

    A folder's images are grey if every file is grey, and otherwise RGB. EXIF rotation is applied,
    transparency becomes white, and `notes` counts the files that are not images. Its classes are
    sorted, by value if all are whole numbers. With `train/`, the test images come from the first of
    `test/`, `validation/`, `valid/` and `val/` that has classes.

    Args:
        name: a table (.csv, .tsv, .gz, .xlsx, .parquet, ...) or an .npz file;
            "mnist_sample" or "diagonals", which need no network; a folder of images with a
            subfolder a class; a folder of four IDX files; or a name, looked for as such a folder
            in `data_dir` and then in tensorflow-datasets.
        data_dir: by default `$KERAS_GIBBS_DATA`.
        seed: for the split of a file or of a folder of images, and for "diagonals".
        image_size: a side or (height, width), to which a folder's images are resized. By default
            they keep a common size of up to 128 a side, and are otherwise 64 × 64. Such a folder
            also takes `test_size` and `class_names`.
        draft: decode a folder's large JPEG files at a reduced size, which is many times as fast
            and changes the pixels slightly. A model or a certificate of release 0.2 needs False.
        assume: premises to take on trust, such as "independent". Without it, a split keeps rows
            together that belong together, and refuses rows that depend on each other otherwise.
        options: these are for a file.

            - `label`: the column to predict.
            - `drop`: columns to leave out.
            - `group`: a column whose equal values mark rows that belong together. The split keeps
              each group whole.
            - `test_size`: the share of rows or groups to hold out; 0.2 by default, and 0 for none.
            - `categorical`, `numeric`: columns to read so, whatever they look like.
            - `missing`: more spellings of a missing value. A model built on the table stores them.
            - `keep_labels`: labels, such as "NA", that are classes and not missing values.
            - `separator`, `decimal`, `encoding`, `sheet`: needed only where an error asks for them.
            - `header`: False names the columns column_1, column_2, ...
            - `columns`, `class_names`, `known_missing`, `known_decimal`: those of an existing model,
              to read new data for it.

    Returns:
        A `Dataset`, with `x_train`, `y_train`, `x_test`, `y_test` and `class_names`. Its `train`
        and `test` hold the same rows with their labels by name and their groups.

    Raises:
        FileNotFoundError: if the data are neither on disk nor can be fetched.
        ValueError: if a file is damaged or ambiguous, or an option does not apply.
        PremiseError: if the rows show that a random split would give no fair test.

    Examples:
        >>> load("diagonals").x_train.shape
        (256, 32, 32)
    """
    name = os.fspath(name)
    reading = files.Reading(
        Options.of(seed=seed, draft=draft, **options), assumed=premises.assumed(assume)
    )
    path = Path(name).expanduser()
    if name not in _BUILT_IN and not idx.holds_idx(path) and images.holds_images(path):
        if unknown := set(options) - {"test_size", "class_names"}:
            raise ValueError(f"{name} is a folder of images, so {sorted(unknown)} do not apply.")
        return images.load_folder(path, reading, image_size)
    if image_size is not None or not draft:
        raise ValueError(
            f"`image_size` and `draft` are for a folder of images, and {name} is not one."
        )
    if files.is_file(path):
        return files.load_file(path, reading)
    if path.is_file():
        raise ValueError(f"{path} is neither a table nor an .npz file. {grids.FORMATS}")
    if reading.options != Options(seed=seed):
        raise ValueError(
            f"{name} is a named set, so the options for files do not apply: {sorted(options)}."
        )
    if name == "diagonals":
        return diagonals(seed)
    if name == "mnist_sample":
        return idx.load_folder(Path(__file__).with_name(name), name)
    given = data_dir or os.environ.get("KERAS_GIBBS_DATA")
    return mnist.with_class_names(_named(name, Path(given).expanduser() if given else None))


def _named(name: str, root: Path | None) -> Dataset:
    """A folder of IDX files, or a set of tensorflow-datasets."""
    path = Path(name).expanduser()
    for folder in [*([root / name] if root else []), path]:
        if idx.holds_idx(folder):
            return idx.load_folder(folder, folder.resolve().name)
    is_name = catalogue.NAME.fullmatch(name)
    if is_name and (prepared := catalogue.find_prepared(name, root)):
        return catalogue.load_prepared(name, prepared)
    if path.exists():
        raise FileNotFoundError(
            f"The folder {path} holds neither images in a subfolder for each of two or more classes, "
            f"nor {', '.join(idx.FILES)}. To fetch a set of that name, work in another folder."
        )
    if not is_name:
        raise FileNotFoundError(f"There is no folder {path}.")
    if catalogue.is_online():
        return catalogue.download(name, root)
    raise FileNotFoundError(
        f"{name!r} is not on disk, and there is no network to fetch it from. Put {', '.join(idx.FILES)} "
        f"(gzipped or not) in {(root or Path('DIR')) / name}"
        f"{'' if root else ', and pass data_dir=DIR or set KERAS_GIBBS_DATA=DIR'}. "
        "'mnist_sample' and 'diagonals' need no files."
    )
