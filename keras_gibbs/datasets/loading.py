"""Finding a data set by its name or path."""

import os
from pathlib import Path

from keras_gibbs.datasets import catalogue, idx
from keras_gibbs.datasets.dataset import Dataset
from keras_gibbs.datasets.diagonals import diagonals


def load(
    name: str | os.PathLike[str], *, data_dir: str | os.PathLike[str] | None = None, seed: int = 0
) -> Dataset:
    """Load a data set. One set is never swapped for another.

    Args:
        name: "mnist_sample" or "diagonals", which need no network; a folder of four IDX files; or
            a name, looked for as such a folder in `data_dir` and then in tensorflow-datasets.
        data_dir: by default `$KERAS_GIBBS_DATA`.
        seed: for "diagonals".

    >>> load("diagonals").x_train.shape
    (256, 32, 32)
    """
    name = os.fspath(name)
    if name == "diagonals":
        return diagonals(seed)
    if name == "mnist_sample":
        return idx.load_folder(Path(__file__).with_name(name), name)
    given = data_dir or os.environ.get("KERAS_GIBBS_DATA")
    root = Path(given).expanduser() if given else None
    for folder in [*([root / name] if root else []), Path(name).expanduser()]:
        if idx.holds_idx(folder):
            return idx.load_folder(folder, folder.resolve().name)
    if not catalogue.NAME.fullmatch(name):
        raise FileNotFoundError(f"{name} is not a folder that holds {', '.join(idx.FILES)}.")
    if prepared := catalogue.find_prepared(name, root):
        return catalogue.load_prepared(name, prepared)
    if catalogue.is_online():
        return catalogue.download(name, root)
    raise FileNotFoundError(
        f"{name!r} is not on disk, and there is no network to fetch it from. Put {', '.join(idx.FILES)} "
        f"(gzipped or not) in {(root or Path('DIR')) / name}"
        f"{'' if root else ', and pass data_dir=DIR or set KERAS_GIBBS_DATA=DIR'}. "
        "'mnist_sample' and 'diagonals' need no files."
    )
