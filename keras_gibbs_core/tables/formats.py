"""Where a table's bytes are, and which format they have. The ending of a name alone decides."""

import contextlib
import dataclasses
import io
import lzma
import re
import sys
import urllib.parse
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from keras_gibbs_core import files
from keras_gibbs_core.tables.books import refuse_other_parts
from keras_gibbs_core.tables.lines import Lines
from keras_gibbs_core.tables.options import MAX_TEXT_BYTES

_ENDINGS = {
    "text": (".csv", ".tsv", ".txt", ".tab", ".dat", ".data", ".test"),
    "JSON Lines": (".jsonl", ".ndjson", ".json"),
    "Parquet": (".parquet", ".pq"),
    "Feather": (".feather", ".arrow", ".ipc"),
    "Excel": (".xlsx",),
}
_KINDS = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings}
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_PACKINGS = (*_CODECS, ".xz", ".zip")
FORMATS = (
    "A table is "
    + ", ".join(f"{kind} ({' '.join(endings)})" for kind, endings in _ENDINGS.items())
    + f", packed text or JSON Lines ({' '.join(_PACKINGS)}), a folder of parts that Spark wrote "
    "or that is named like a table, or - for text on standard input."
)
_MAX_LINE = 1 << 26

# A stretch of rows: the names, a column for each, and the separator if the file is text.
Stretch = tuple[list[str], list[Any], str]


@dataclasses.dataclass(frozen=True)
class TableFile:
    """One file of a table.

    Attributes:
        content: all that a pipe gave, since a pipe can be read only once.
        partition: the columns that the names of its folders give, as `year=2026` does.
    """

    path: Path
    content: bytes | None = None
    partition: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def kind(self) -> str:
        return _kind(self.path) or "text"

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        ending = self.path.suffix.lower()
        if self.content is not None:
            yield io.BytesIO(self.content)
        elif ending == ".zip":
            files.check_archive(self.path)
            with zipfile.ZipFile(self.path) as archive, archive.open(_member(archive)) as file:
                yield file
        elif ending == ".xz":
            with lzma.open(self.path) as file:
                yield file
        else:
            with pa.input_stream(self.path, _CODECS.get(ending)) as file:
                yield file

    @contextlib.contextmanager
    def lines(self, encoding: str, in_parts: bool) -> Iterator[Lines]:
        """Its lines. Unless it is read in parts, they are refused once they pass the limit."""
        with self.unpacked() as stream, io.TextIOWrapper(stream, encoding) as file:
            try:
                most = float("inf") if in_parts else MAX_TEXT_BYTES
                yield Lines(_bounded(file, most))
            except UnicodeDecodeError as error:
                raise ValueError(
                    f"it is cut short, or its encoding is not {encoding}: {error}."
                ) from None


def is_table(path: Path) -> bool:
    """Whether `path` is named like a table, is a pipe or `-`, or is a folder of a table's parts."""
    if _is_stream(path):
        return True
    if not path.is_dir():
        return _kind(path) is not None or path.suffix.lower() in _PACKINGS
    first = next(_visible(path), None)
    if first is None or _kind(first) is None:
        return False
    # Without such a sign, the files may be different tables, such as train.csv and test.csv.
    is_marked = _kind(path) is not None or (path / "_SUCCESS").exists()
    return is_marked or all(part.name.startswith("part") for part in _visible(path))


def files_of(path: Path) -> list[TableFile]:
    """The files that hold the table, in the order of its rows."""
    if _is_stream(path):
        return [TableFile(path, _drained(path))]
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if not is_table(path):
        advice = " If it is a folder of one table's parts, end its name in their suffix."
        raise ValueError(f"it is not named like a table.{advice * path.is_dir()} {FORMATS}")
    if not path.is_dir():
        return [TableFile(path)]
    parts = sorted(_visible(path), key=lambda part: _in_counting_order(part.relative_to(path)))
    refuse_other_parts(path, parts)
    for part in parts:
        if _kind(part) != _kind(parts[0]):
            raise ValueError(f"its parts {parts[0].name} and {part.name} differ in format.")
        if not part.stat().st_size and _kind(part) not in ("text", "JSON Lines"):
            raise ValueError(f"its part {part.relative_to(path)} has no bytes, so it is damaged.")
    return [
        TableFile(part, partition=_partition(part.relative_to(path)))
        for part in parts
        if part.stat().st_size
    ]


def _kind(path: Path) -> str | None:
    name = Path(path.name.lower())
    return _KINDS.get(Path(name.stem).suffix if name.suffix in _PACKINGS else name.suffix)


def _is_stream(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdin") or path.is_fifo()


def _drained(path: Path) -> bytes:
    with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        content = io.BytesIO()
        while block := file.read(1 << 20):
            content.write(block)
            if content.tell() > MAX_TEXT_BYTES:
                raise _too_long()
    return content.getvalue()


def _bounded(file: IO[str], most: float) -> Iterator[tuple[str, int]]:
    """Blocks of whole lines, with their count. Only the last line of a block can be too long."""
    size = number = 0
    while block := file.read(_MAX_LINE // 1024) + file.readline(_MAX_LINE):
        count = block.count("\n", 0, -1) + 1
        size += len(block)
        number += count
        if size > most:
            raise _too_long()
        if len(block) - block.rfind("\n", 0, -1) > _MAX_LINE:
            raise ValueError(f"line {number} is above the limit of {_MAX_LINE:,} characters.")
        yield block, count


def _too_long() -> ValueError:
    return ValueError(
        f"its text is above the limit of {MAX_TEXT_BYTES:,} bytes. Save it as Parquet."
    )


def _member(archive: zipfile.ZipFile) -> str:
    """macOS adds files of its own to an archive."""
    names = [
        info.filename
        for info in archive.infolist()
        if not info.is_dir() and not Path(info.filename).name.startswith(".")
    ]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names):,} files. Unpack it, and name the table.")
    return names[0]


def _visible(folder: Path) -> Iterator[Path]:
    """The files below a folder, without marks and checksums such as `_SUCCESS` and `.part.crc`."""
    return files.files_below(folder, lambda name: name.startswith(("_", ".")) and "=" not in name)


def _in_counting_order(path: Path) -> str:
    """Dask's `part.10` comes after its `part.9`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.as_posix())


def _partition(path: Path) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    unquote = urllib.parse.unquote
    return {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }
