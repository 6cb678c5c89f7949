"""Keras's readers leave files out of their list, as for a `validation_split`, with no step to see."""

import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np

from keras_gibbs_core.samples.steps import chain

# Any other file in a class's folder is an example.
CLUTTER = (".csv", ".db", ".ini", ".json", ".log", ".md", ".txt", ".xml", ".xmp", ".yaml", ".yml")
_MOSTLY = 0.9
_READ_IMAGES = {".bmp", ".gif", ".jpeg", ".jpg", ".png"}


def files_of(step: Any) -> tuple[str, ...]:
    """The files that a reader listed. Those of texts and sounds are only inside its pipeline."""
    if hasattr(step, "file_paths"):
        return tuple(map(str, step.file_paths))
    if not hasattr(step, "class_names"):
        return ()
    held = (tensor for each in chain(step) for tensor in getattr(each, "_tensors", ()))
    lists = (tensor.numpy() for tensor in held if getattr(tensor, "dtype", None) == "string")
    paths: Any = next((each for each in lists if np.ndim(each) == 1), ())
    are_paths = len(paths) and os.access(paths[0], os.F_OK)
    return tuple(map(os.fsdecode, paths)) if are_paths else ()


def passed_over(step: Any) -> str | None:
    """An example that a reader of folders skipped without a word, for its format or behind a link."""
    is_old = type(step).__name__ == "DirectoryIterator"
    files = list(map(Path, step.filepaths if is_old else files_of(step)))
    if not files or not (is_old or hasattr(step, "class_names")):
        return None
    endings = {path.suffix.lower() for path in files}
    if is_old:
        endings |= {f".{ending}" for ending in step.white_list_formats}
    elif endings & _READ_IMAGES:
        endings |= _READ_IMAGES
    listed = {parent for path in files for parent in path.parents}
    for folder in _class_folders(files, list(step.class_indices if is_old else step.class_names)):
        for path in folder.rglob("*"):
            if path.is_dir():
                is_skipped = path.is_symlink() and path not in listed
            else:
                is_skipped = path.suffix.lower() not in (*endings, *CLUTTER)
            if is_skipped and not any(map(is_hidden, path.relative_to(folder).parts)):
                return str(path)
    return None


def _class_folders(files: list[Path], names: list[str]) -> list[Path]:
    """Where the labels came as a list, all files lie in one folder."""
    common = Path(os.path.commonpath(files))
    for root in (common, *common.parents):
        if names and all((root / name).is_dir() for name in names):
            return [root / name for name in names]
    return [common]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def is_cut(step: Any) -> bool:
    """Whether this step gives only the start or the end of a list whose order is no random one."""
    if getattr(getattr(step, "image_data_generator", None), "_validation_split", 0):
        takes_of_each_class = type(step).__name__ == "DirectoryIterator"
        # An iterator over arrays does not say whether it was asked for a subset.
        return bool(getattr(step, "subset", True)) and not takes_of_each_class
    files = list(map(Path, files_of(step)))
    ascents = [first < second for first, second in itertools.pairwise(files)]
    return sum(ascents) > _MOSTLY * len(ascents) and _lacks_files(files)


def _lacks_files(files: list[Path]) -> bool:
    """Whether the class of the first or the last file has more of them."""
    root, listed = Path(os.path.commonpath(files)), set(files)
    for end in (files[0], files[-1]):
        folder = root if end.parent == root else root / end.relative_to(root).parts[0]
        if not listed.issuperset(folder.rglob(f"*{end.suffix}")):
            return True
    return False
