"""Writing outputs without losing anything, and reading files that may be a stranger's."""

import os

from keras_gibbs_core.files.content import (
    csv_text,
    write_bytes,
    write_json,
    write_table,
    write_text,
)
from keras_gibbs_core.files.listing import files_below
from keras_gibbs_core.files.outputs import atomic, entries, refuse_existing, work_folder
from keras_gibbs_core.files.reading import (
    MAX_JSON_BYTES,
    MAX_UNPACKED_BYTES,
    RECORD_LIMITS,
    JsonLimits,
    check_archive,
    check_json,
    check_version,
    read_arrays,
    read_json,
)

PathLike = str | os.PathLike[str]

__all__ = [
    "MAX_JSON_BYTES",
    "MAX_UNPACKED_BYTES",
    "RECORD_LIMITS",
    "JsonLimits",
    "PathLike",
    "atomic",
    "check_archive",
    "check_json",
    "check_version",
    "csv_text",
    "entries",
    "files_below",
    "read_arrays",
    "read_json",
    "refuse_existing",
    "work_folder",
    "write_bytes",
    "write_json",
    "write_table",
    "write_text",
]
