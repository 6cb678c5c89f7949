"""Reading JSON, arrays and archives that may be a stranger's. Limits come before any allocation."""

import dataclasses
import io
import itertools
import json
import math
import reprlib
import stat
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

MAX_UNPACKED_BYTES = 8 << 30
MAX_JSON_BYTES = 64 << 20
MAX_JSON_KEYS = 1_000_000
MAX_ARRAYS = 5000
_MAX_INDEX_BYTES = 4 << 20
_MAX_HEADER_BYTES = 512
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},:'))


@dataclasses.dataclass(frozen=True)
class JsonLimits:
    """Size alone does not bound memory: two bytes of brackets become a list of 56."""

    size: int = MAX_JSON_BYTES
    items: int = 4_000_000
    depth: int = 32


# Room for 30,000 statements. The slowest content of this size is parsed and hashed in seconds.
RECORD_LIMITS = JsonLimits(size=16 << 20, items=600_000)
_DEFAULT_LIMITS = JsonLimits()


def read_json(path: Path, *, newest: int, limits: JsonLimits = _DEFAULT_LIMITS) -> dict[str, Any]:
    """Read one of this package's JSON files, whose `format_version` is at most `newest`."""
    _check_size(_file_size(path), path, limits)
    content = path.read_bytes()
    check_json(content, path, limits)
    try:
        value = json.loads(
            content.decode("utf-8-sig"),
            object_pairs_hook=_without_repeats,
            parse_constant=_finite,
            parse_float=_finite,
        )
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}.") from None
    check_version(value.get("format_version") if isinstance(value, dict) else None, newest, path)
    return value


def read_arrays(
    path: Path, names: Collection[str] | None = None, *, max_bytes: int | None = None
) -> dict[str, np.ndarray]:
    """Read an .npz file without unpickling anything. Every member is checked before any is read.

    Args:
        path: the file.
        names: the arrays that it may hold. It need not hold them all.
        max_bytes: the most that it may unpack to, with 128 bytes of header for each array.
    """
    check_archive(path, max_bytes=max_bytes)
    with zipfile.ZipFile(path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        if len(members) > MAX_ARRAYS:
            raise ValueError(
                f"{path} has {len(members):,} arrays, and the limit is {MAX_ARRAYS:,}."
            )
        if len(members) < len(archive.infolist()):
            raise ValueError(f"{path} is damaged: two arrays have one name.")
        if names is not None and (others := sorted(set(members) - set(names))):
            raise ValueError(f"{path} holds the unexpected array {reprlib.repr(others[0])}.")
        try:
            dtypes = [_checked_dtype(archive, info) for info in members.values()]
            if not any(dtype.hasobject for dtype in dtypes):
                return {name: _array(archive, info) for name, info in members.items()}
        except Exception as error:  # NumPy raises whatever Python's parser or zlib does
            raise ValueError(f"{path} is damaged: {error}.") from None
    raise ValueError(
        f"{path} holds Python objects, and loading those could run code. Save numbers, or "
        "text as `array.astype(str)`."
    )


def check_archive(path: Path, *, max_bytes: int | None = None) -> None:
    """Raise unless `path` is a whole zip file that unpacks to a bearable size."""
    _file_size(path)
    try:
        with _ShortReads(path) as file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise ValueError(f"{path} is cut short, or is not a {path.suffix} file.") from None
    # Python unpacks the other methods with no limit, whatever size a member declares.
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if any(member.compress_type not in methods or member.flag_bits & 1 for member in members):
        raise ValueError(f"{path} has a password, or is packed by a method other than deflate.")
    size = sum(member.file_size for member in members)
    limit = MAX_UNPACKED_BYTES if max_bytes is None else max_bytes
    if size > limit:
        raise ValueError(f"{path} unpacks to {size:,} bytes, and the limit is {limit:,}.")


def check_version(version: object, newest: int, source: object) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(
            f"{source} has no valid `format_version`. Received: {reprlib.repr(version)}."
        )
    if version > newest:
        raise ValueError(
            f"{source} has format_version {version}, and this release reads up to {newest}. "
            "Upgrade keras-gibbs."
        )


class _ShortReads(io.FileIO):
    """`zipfile` reads an archive's index in one call, and then makes an object of each entry."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > _MAX_INDEX_BYTES:
            raise ValueError(f"{self.name} lists too many members.")
        return super().read(size)


def _file_size(path: Path) -> int:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
        raise ValueError(f"{path} is not a regular file.")
    return status.st_size


def _check_size(size: int, source: object, limits: JsonLimits) -> None:
    if size > limits.size:
        raise ValueError(f"{source} has {size:,} bytes, and the limit is {limits.size:,}.")


def check_json(content: bytes, source: object, limits: JsonLimits) -> None:
    """Count the brackets, commas and colons outside strings, without parsing anything."""
    _check_size(len(content), source, limits)
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    marks = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    if len(marks) > limits.items:
        raise ValueError(f"{source} has more than {limits.items:,} keys, values and brackets.")
    if np.count_nonzero(marks == ord(":")) > MAX_JSON_KEYS:
        raise ValueError(f"{source} has more than {MAX_JSON_KEYS:,} keys.")
    steps = np.isin(marks, list(b"[{")).astype(int) - np.isin(marks, list(b"]}"))
    if steps.cumsum().max(initial=0) > limits.depth:
        raise ValueError(f"{source} is damaged: it is nested more than {limits.depth} deep.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A person would read the first of two equal keys, and Python the last."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        # A dict keeps the order of first appearances, so the lists part at the first repeat.
        for (name, _), first in itertools.zip_longest(pairs, fields):
            if name != first:
                raise ValueError(f"the key {reprlib.repr(name)} appears twice")
    return fields


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:30]} is not a finite number")
    return number


def _checked_dtype(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.dtype:
    """A member's type, once the shape in its header is known to match its size."""
    with archive.open(member) as file:
        head = io.BytesIO(file.read(_MAX_HEADER_BYTES))
    is_first_version = npy.read_magic(head) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(head)
    size = member.file_size - head.tell()
    # An array of no bytes can still declare more rows than any loop would get through.
    extent = math.prod(max(1, length) for length in shape) * dtype.itemsize
    fits = math.prod(shape) * dtype.itemsize == size and 0 < extent <= max(size, 1 << 30)
    if not fits and not dtype.hasobject:
        name = reprlib.repr(member.filename)
        raise ValueError(f"{name} declares {dtype} of shape {shape}, and has {size:,} bytes")
    return dtype


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        return npy.read_array(file, allow_pickle=False)
