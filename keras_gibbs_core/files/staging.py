"""The hidden folder in which an output is written, and the moves that bring it to its place.

It holds `lock`, and the output under `new`. While a folder that exists is being filled, it also
holds `old`, the entries that are replaced, and `ready`, those that have yet to move in. So a later
command can undo or finish the work of one that was killed at any point.
"""

import contextlib
import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from keras_gibbs_core.files import locks

PREFIX = ".partial-"
_NAME = re.compile(r"\.partial-[0-9a-f]{8}-.+")
# Every command that fills a folder uses this name, so its lock admits one at a time.
_FILLING = f"{PREFIX}00000000-contents"
# Locks may not reach across machines, so another machine's work stays until it is idle this long.
_ABANDONED_SECONDS = 3600


def is_staging(path: Path) -> bool:
    """Ours are folders, so a file of such a name is the user's."""
    return bool(_NAME.fullmatch(path.name)) and not path.is_file()


def beside(path: Path) -> contextlib.AbstractContextManager[Path]:
    """A folder next to `path` that no other command uses."""
    return _held(path.with_name(f"{PREFIX}{uuid.uuid4().hex[:8]}-{path.name[:40]}"), path)


def inside(folder: Path) -> contextlib.AbstractContextManager[Path]:
    """A folder in `folder`, and so on its file system, that one command holds at a time."""
    return _held(folder / _FILLING, folder)


def clear(folder: Path) -> None:
    """Remove what killed commands left in `folder`. What is in use, or out of reach, stays."""
    with contextlib.suppress(OSError):
        for entry in list(filter(is_staging, folder.glob(f"{PREFIX}*"))):
            with contextlib.suppress(OSError):
                _clear_if_abandoned(entry)


def move(source: Path, path: Path) -> None:
    """Move a file or a folder to `path`. Raises FileExistsError if anything is there."""
    if not source.is_dir():
        _move_file(source, path)
        return
    if os.path.lexists(path):
        raise FileExistsError
    try:
        source.rename(path)  # it cannot replace a file, or a folder that holds anything
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.ENOTDIR):
            raise FileExistsError from None
        raise


def fill(folder: Path, new: Path, replaced: list[Path]) -> None:
    """Put the entries of `new` in place of `replaced`, while `inside(folder)` is held."""
    old, ready = folder / _FILLING / "old", folder / _FILLING / "ready"
    old.mkdir()
    for entry in replaced:
        entry.rename(old / entry.name)
    new.rename(ready)
    moved: list[str] = []
    try:
        for entry in sorted(ready.iterdir()):
            move(entry, folder / entry.name)
            moved.append(entry.name)
    except OSError:
        for name in moved:
            (folder / name).rename(ready / name)
        ready.rename(new)
        raise


@contextlib.contextmanager
def _held(stage: Path, output: Path) -> Iterator[Path]:
    with contextlib.suppress(FileExistsError):
        stage.mkdir()
    if stage.is_symlink():  # it would be emptied
        raise FileExistsError(f"{stage} is in the way. Remove it first.")
    with contextlib.ExitStack() as stack:
        stack.enter_context(locks.holding(stage / "lock", output))
        try:
            _settle(stage)
            (stage / "new").mkdir()
            yield stage / "new"
        finally:
            _settle(stage)
            stack.close()
            with contextlib.suppress(OSError):  # the next command may have entered already
                stage.rmdir()


def _settle(stage: Path) -> None:
    """Finish or undo a filling that was cut short, and remove all but the lock."""
    old, ready = stage / "old", stage / "ready"
    pending = ready if ready.exists() else old
    if stage.name == _FILLING and pending.is_dir() and not pending.is_symlink():
        for entry in list(pending.iterdir()):
            with contextlib.suppress(FileExistsError):
                move(entry, stage.parent / entry.name)
    # `old` goes before `ready`, or a kill in between would bring it back.
    for entry in sorted(stage.iterdir()):
        if entry.name != "lock":
            _remove(entry)


def _clear_if_abandoned(entry: Path) -> None:
    if entry.is_symlink():
        return
    if not locks.was_taken_here(entry / "lock"):
        changed = max(path.lstat().st_mtime for path in [entry, *entry.rglob("*")])
        if time.time() - changed < _ABANDONED_SECONDS:
            return
    with _held(entry, entry):
        pass


def _move_file(source: Path, path: Path) -> None:
    try:
        os.link(source, path)
    except FileExistsError:
        raise
    except OSError:
        # Google Drive and FAT have no hard links. Only one command can create the name, and
        # it then replaces its own empty file.
        path.touch(exist_ok=False)
        try:
            source.replace(path)
        except OSError:
            path.unlink()
            raise
    else:
        source.unlink()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
