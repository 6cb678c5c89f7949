"""A certificate's files: `certificate.json`, `arrays.npz`, and for a held-out one `model.keras`.

The names are fixed, so a certificate cannot point at any other file.
"""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core import files
from keras_gibbs_core.certificates import format_1
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord
from keras_gibbs_core.certificates.record import FORMAT_VERSION, Record, VerificationError
from keras_gibbs_core.certificates.rows import array_hash, json_hash
from keras_gibbs_core.provenance.compression.record import CompressionRecord
from keras_gibbs_core.provenance.pac_bayes.record import DataFreeRecord, LearnedRecord

# A new method adds its record here, and its check in `verification.py`.
AnyRecord = HoldoutRecord | CompressionRecord | DataFreeRecord | LearnedRecord
RECORD = "certificate.json"
ARRAYS = "arrays.npz"
MODEL = "model.keras"
FILES = (RECORD, ARRAYS, MODEL)
# Where an export keeps them.
ASSETS = "assets.extra"


def pack(record: Record, arrays: Mapping[str, np.ndarray], model: bytes | None) -> dict[str, bytes]:
    """The content of each file."""
    fields = msgspec.to_builtins(record)
    return pack_fields(
        format_1.written(fields) if record.format_version == 1 else fields, arrays, model
    )


def pack_fields(
    fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray], model: bytes | None
) -> dict[str, bytes]:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    stored = {
        "kind": "guarantee",
        **fields,
        "arrays": {name: array_hash(array) for name, array in arrays.items()},
        "model_file_sha256": None if model is None else hashlib.sha256(model).hexdigest(),
    }
    text = json.dumps({**stored, "sha256": json_hash(stored)}, indent=1, allow_nan=False)
    contents = {RECORD: f"{text}\n".encode(), ARRAYS: buffer.getvalue()}
    return contents if model is None else contents | {MODEL: model}


def locate(path: files.PathLike) -> Path:
    """The folder of the files, given it, `certificate.json`, an export or the output of `train`."""
    path = Path(path)
    if path.name == RECORD and path.is_file():
        return path.parent
    for folder in (path / ASSETS, path, path / "certificate"):
        if (folder / RECORD).exists():
            return folder
    raise FileNotFoundError(f"{path} holds no {RECORD}.")


def read_record(folder: Path) -> Record:
    """The record alone, which is quick."""
    return _read_json(folder)[0]


def unpack(folder: Path) -> tuple[Record, dict[str, np.ndarray], Path | None]:
    """Return the record, the arrays and the model's path, once each matches its hash.

    The hashes catch damage and careless edits. Only `verify` catches a forger, who can redo them.
    """
    record, listed, model_hash = _read_json(folder)
    try:
        arrays = files.read_arrays(_member(folder, ARRAYS))
    except ValueError as error:
        raise VerificationError(str(error)) from None
    for name in {*listed, *arrays}:
        if name not in listed or name not in arrays or array_hash(arrays[name]) != listed[name]:
            raise VerificationError(f"The array `{name}` differs from the one that {RECORD} lists.")
    if odd := sorted(set(arrays) ^ record.array_names()):
        raise VerificationError(f"The array `{odd[0]}` is missing, or is not one of this method's.")
    model = None if model_hash is None else _member(folder, MODEL)
    if model and hashlib.sha256(model.read_bytes()).hexdigest() != model_hash:
        raise VerificationError(f"{MODEL} differs from the one that {RECORD} lists.")
    if model and not isinstance(record, HoldoutRecord):
        raise VerificationError(
            f"A {record.method} certificate holds its own weights, and no {MODEL}."
        )
    return record, arrays, model


def _read_json(folder: Path) -> tuple[Record, dict[str, str], str | None]:
    """The record, and the hashes of the arrays and of the model's file."""
    try:
        fields = files.read_json(_member(folder, RECORD), newest=FORMAT_VERSION)
    except ValueError as error:
        raise VerificationError(str(error)) from None
    if fields.pop("sha256", None) != json_hash(fields):
        raise VerificationError(f"{RECORD} has been changed: it does not match its own `sha256`.")
    if fields.pop("kind", None) != "guarantee":
        raise VerificationError(f'The `kind` of {RECORD} is not "guarantee".')
    try:
        listed = msgspec.convert(fields.pop("arrays", None), dict[str, str])
        model_hash = msgspec.convert(fields.pop("model_file_sha256", None), str | None)
        if fields["format_version"] == 1:
            return format_1.read(fields, AnyRecord), listed, model_hash
        record = msgspec.convert(fields, AnyRecord)
    except msgspec.ValidationError as error:
        raise VerificationError(f"The certificate is malformed: {error}.") from None
    if not record.statements:
        raise VerificationError("The certificate is malformed: it has no statements.")
    return record, listed, model_hash


def _member(folder: Path, name: str) -> Path:
    path = folder / name
    if not path.is_file() or path.resolve().parent != folder.resolve():
        raise VerificationError(f"{name} is missing from {folder}, or is a link out of it.")
    return path
