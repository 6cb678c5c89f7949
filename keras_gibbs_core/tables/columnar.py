"""Parquet and Feather files, whose columns have names and types."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from keras_gibbs_core import files
from keras_gibbs_core.tables import header
from keras_gibbs_core.tables.formats import Stretch, TableFile
from keras_gibbs_core.tables.options import Options, rows_at_once

# pandas stores an unnamed index last, under this name.
_INDEX = "__index_level_0__"


def read(file: TableFile, options: Options, notes: list[str], in_parts: bool) -> Iterator[Stretch]:
    tables = _parquet if file.kind == "Parquet" else _feather
    try:
        for table in tables(file, in_parts):
            names = table.schema.names
            order = sorted(range(len(names)), key=lambda place: names[place] != _INDEX)
            columns = [table.column(place) for place in order]
            yield [names[place].replace(_INDEX, "") for place in order], columns, ""
    except PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is cut short, or is not a {file.kind} file: {error}") from None


def check_size(size: int) -> None:
    if size > files.MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {files.MAX_UNPACKED_BYTES:,} bytes.")


def _parquet(file: TableFile, in_parts: bool) -> Iterator[pa.Table | pa.RecordBatch]:
    with pq.ParquetFile(file.path, pre_buffer=False, buffer_size=1 << 16) as reader:
        about = reader.metadata
        header.check_width(about.num_columns)
        if in_parts:
            yield from reader.iter_batches(rows_at_once(about.num_columns))
            return
        sizes = [about.row_group(group).total_byte_size for group in range(about.num_row_groups)]
        check_size(max(sum(sizes), 8 * about.num_rows * about.num_columns))
        yield reader.read()


def _feather(file: TableFile, in_parts: bool) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(file.path)) as stream, pa.ipc.open_file(stream) as reader:
        header.check_width(len(reader.schema))
        for number in range(reader.num_record_batches):
            batch = reader.get_batch(number)
            check_size(8 * batch.num_rows * batch.num_columns)
            batch.validate(full=True)  # pyarrow trusts a file's offsets, and a wrong one crashes it
            yield batch
