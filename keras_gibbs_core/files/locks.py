"""A lock file that a killed process does not go on holding, with or without `flock`."""

import contextlib
import errno
import os
import re
import socket
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_SIGNATURE = re.compile(rb"^([0-9]{1,9}) [0-9a-f]{32} (.*)\n", re.MULTILINE)  # process, token, host
_MAX_BYTES = 1 << 16


@contextlib.contextmanager
def holding(lock: Path, output: Path) -> Iterator[None]:
    """Hold the file `lock`, and remove it afterwards.

    Raises:
        FileExistsError: if another command holds it. The message names `output`.
    """
    busy = f"Another command is writing to {output}."
    try:
        file = open(lock, "ab+", buffering=0, opener=_open_no_link)  # noqa: SIM115
    except FileNotFoundError:  # its holder has just removed its folder
        raise FileExistsError(busy) from None
    with file:
        try:
            _lock(file)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise FileExistsError(busy) from None
            # Some network file systems have no locks.
            if not _signs_first(file):
                raise FileExistsError(f"{busy} If none is running, remove {lock}.") from None
        else:
            file.truncate(0)
            file.write(_signature())
        if not _is_still_at(file, lock):
            raise FileExistsError(busy)
        try:
            yield
        finally:
            if sys.platform == "win32":  # it cannot remove an open file
                file.close()
            with contextlib.suppress(OSError):
                lock.unlink()


def was_taken_here(lock: Path) -> bool:
    """Whether a process of this machine took the lock, so that `holding` can tell if it lives."""
    if not lock.is_file():
        return False
    with lock.open("rb") as file:
        return any(host == _host() for _, host in _SIGNATURE.findall(file.read(_MAX_BYTES)))


def _open_no_link(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o666)


def _lock(file: BinaryIO) -> None:
    file.seek(0)
    if sys.platform == "win32":
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        fcntl.flock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)


def _is_still_at(file: BinaryIO, lock: Path) -> bool:
    """The last holder may have removed the file after it was opened here."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), lock.stat())
    except FileNotFoundError:
        return False


def _signs_first(file: BinaryIO) -> bool:
    """Each claimant appends a line, and the first line of a live process holds the lock."""
    if _first_alive(file) is not None:
        return False
    signature = _signature()
    file.write(b"\n" + signature)
    return _first_alive(file) == signature


def _first_alive(file: BinaryIO) -> bytes | None:
    file.seek(0)
    for line in _SIGNATURE.finditer(file.read(_MAX_BYTES)):
        if line[2] != _host() or _may_be_running(int(line[1])):
            return line[0]
    return None


def _may_be_running(process: int) -> bool:
    if sys.platform == "win32":  # there, signal 0 is Ctrl-C
        return True
    try:
        os.kill(process, 0)
    except OSError as error:
        return error.errno != errno.ESRCH
    return True


def _signature() -> bytes:
    return f"{os.getpid()} {uuid.uuid4().hex} ".encode() + _host() + b"\n"


def _host() -> bytes:
    return os.fsencode(socket.gethostname())
