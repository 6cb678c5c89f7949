"""What a folder's own books say of its parts: the table must have all of them and no others."""

import collections
import re
from pathlib import Path

import pyarrow.parquet as pq

# The files in such a folder include rows that were deleted, replaced or never finished.
_BOOKKEEPING = ("_delta_log", ".hoodie", "_temporary", "_spark_metadata")
# Dask may list its parts in this file, and leaves those of an earlier, larger table lying.
_SUMMARY = "_metadata"
_NUMBERED = re.compile(r"(.*?)\d+-of-(\d+)\b")


def refuse_other_parts(folder: Path, parts: list[Path]) -> None:
    """A table keeps its books at its root, which lies above partitions such as `part=test`."""
    above = (folder.resolve(), *folder.resolve().parents)
    root = next(each for each in above if "=" not in each.name)
    books = [name for name in _BOOKKEEPING for each in (folder, root) if (each / name).exists()]
    listed = _listed_in(root / _SUMMARY) if not books and (root / _SUMMARY).is_file() else None
    if listed is not None:
        unlisted = (part for part in parts if part.resolve() not in listed)
        if any(pq.read_metadata(part).num_rows for part in unlisted):
            books = [f"a {_SUMMARY} that lacks some of its parts"]
    if any(map(_has_uncommitted_parts, {part.parent for part in parts})):
        books.append("parts of a job that was replaced or never committed")
    if books:
        raise ValueError(
            f"its table has {books[0]}, so its files may include rows that are not in the table. Write "
            "the finished table out as plain Parquet, in a new folder."
        )
    expected = [each for each in listed or () if each.is_relative_to(above[0])]
    for inner in {folder, *(part.parent for part in parts)}:  # Spark writes a checksum for each
        expected += [inner / each.stem[1:] for each in inner.glob(".part*.crc")]
    if missing := sorted(each for each in expected if not each.exists()):
        raise ValueError(f"its books name the part {missing[0]}, which is missing. Restore it.")
    _refuse_short_series(parts)


def _has_uncommitted_parts(folder: Path) -> bool:
    """Databricks marks each job's start and end, and lists the parts that it removes."""
    for start in folder.glob("_started_*"):
        is_committed = (folder / start.name.replace("_started_", "_committed_")).exists()
        if not is_committed and any(folder.glob(f"part*{start.name.rpartition('_')[2]}*")):
            return True
    lists = (each.read_text(errors="replace") for each in folder.glob("_committed_*"))
    removed = (
        name for text in lists for name in re.findall(r'"(.+?)"', text.partition('"removed"')[2])
    )
    return any((folder / name).is_file() for name in removed)


def _listed_in(summary: Path) -> set[Path]:
    about = pq.read_metadata(summary)
    names = (about.row_group(at).column(0).file_path for at in range(about.num_row_groups))
    return {(summary.parent / name).resolve() for name in names}


def _refuse_short_series(parts: list[Path]) -> None:
    """A name such as `test-00001-of-00004` says how many parts there are."""
    matches = ((part.parent, _NUMBERED.match(part.name)) for part in parts)
    series = collections.Counter((inner, found[1], found[2]) for inner, found in matches if found)
    for (_, start, total), count in series.items():
        if count < int(total):
            raise ValueError(
                f"it has only {count} of the parts {start}*-of-{total}. Restore the rest."
            )
