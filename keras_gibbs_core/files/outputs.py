"""The one way of writing an output: it appears whole, and replaces nothing unasked."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from keras_gibbs_core.files import locks, staging

_LOCK = ".lock"


@contextlib.contextmanager
def atomic(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write a file or folder at, then move it to `path`.

    A folder that exists is filled and not swapped, so it keeps its permissions and may be a mount
    point. It must be empty, unless `overwrite` is set, which replaces what it holds at the start.

    Raises:
        FileExistsError: if something is at `path`, or comes to be there meanwhile.
    """
    path = Path(path).resolve()
    if not overwrite:
        refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    staging.clear(path.parent)
    writer = _filling if path.is_dir() else _creating
    try:
        with writer(path, overwrite) as temporary:
            yield temporary
            _flush(temporary)
    except OSError as error:
        if error.filename is not None and staging.PREFIX not in str(error.filename):
            raise  # it names another file, which was being read
        if error.errno is not None:
            raise type(error)(error.errno, error.strerror, str(path)) from error
        if isinstance(error, FileExistsError):
            raise
        raise type(error)(f"Could not write {path}: {error}") from error


def refuse_existing(path: Path) -> None:
    """Raise if writing at `path` would destroy something."""
    if path.exists() and (not path.is_dir() or entries(path)):
        raise _exists(path)


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without unfinished outputs. Those of killed commands are cleared."""
    staging.clear(folder)
    found = {entry for entry in folder.iterdir() if not staging.is_staging(entry)}
    if os.path.ismount(folder):  # a new disk comes with this folder, which only root can read
        found.discard(folder / "lost+found")
    return sorted(found)


@contextlib.contextmanager
def work_folder(path: str | os.PathLike[str], marker: str) -> Iterator[Path]:
    """Hold a folder that a long command fills and may come back to.

    It must be new, empty, or hold the file `marker` from an earlier start. What a killed command
    left half written is removed.
    """
    path = Path(path)
    path.mkdir(parents=True, exist_ok=True)
    _refuse_other_files(path, marker)
    with locks.holding(path / _LOCK, path):
        _refuse_other_files(path, marker)  # another command may have filled it since
        for folder, _, _ in os.walk(path):
            staging.clear(Path(folder))
        yield path


def _refuse_other_files(folder: Path, marker: str) -> None:
    names = {entry.name for entry in entries(folder)} - {_LOCK}
    if names and marker not in names:
        raise FileExistsError(f"{folder} holds other files. Choose a new or empty folder.")


@contextlib.contextmanager
def _creating(path: Path, overwrite: bool) -> Iterator[Path]:
    with staging.beside(path) as stage:
        temporary = stage / path.name
        yield temporary
        if overwrite and temporary.is_file():
            with contextlib.suppress(OSError):  # a private file stays private
                shutil.copymode(path, temporary)
            temporary.replace(path)
            return
        try:
            staging.move(temporary, path)
        except FileExistsError:
            raise _exists(path) from None


@contextlib.contextmanager
def _filling(folder: Path, overwrite: bool) -> Iterator[Path]:
    with staging.inside(folder) as stage:
        before = _tree(folder)
        if before and not overwrite:
            raise _exists(folder)
        temporary = stage / folder.name
        yield temporary
        if temporary.is_file():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(folder))
        if _tree(folder) - before:
            raise _exists(folder)
        replaced = [entry for entry in entries(folder) if entry in before]
        try:
            staging.fill(folder, temporary, replaced)
        except FileExistsError:
            raise _exists(folder) from None


def _tree(folder: Path) -> set[Path]:
    return {path for entry in entries(folder) for path in [entry, *entry.rglob("*")]}


def _flush(output: Path) -> None:
    for path in [output, *output.rglob("*")]:
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def _exists(path: Path) -> FileExistsError:
    return FileExistsError(f"{path} exists already. Choose another path, or remove it first.")
