"""A stranger's files are refused by a process that may take 1 GB beyond its start."""

import hashlib
import json
import subprocess
import sys
import zipfile

import openpyxl
import pytest

import keras_gibbs_core as core
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.records import json_hash

CAPPED = """
import resource, sys
from pathlib import Path
import keras_gibbs_core as core
from keras_gibbs_core.samples.files import Reading, load_file
from keras_gibbs_core.tables.options import Options

pages = int(Path("/proc/self/statm").read_text().split()[0])
cap = pages * resource.getpagesize() + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in map(Path, sys.argv[1:]):
    try:
        core.load_certificate(path) if path.is_dir() else load_file(path, Reading(Options(label="y")))
    except (ValueError, core.VerificationError) as error:
        print(error)
"""


def certificate(folder, **changes):
    core.certify_predictions([0, 1] * 50, [0, 1] * 50).save(folder)
    fields = json.loads((folder / storage.RECORD).read_text()) | changes
    del fields["sha256"]
    (folder / storage.RECORD).write_text(json.dumps(fields | {"sha256": json_hash(fields)}))
    return folder


def many_keys(folder):
    keys = ",".join(f'"{number}":0' for number in range(900_000))
    (certificate(folder) / storage.RECORD).write_text(f"{{{keys}}}")


def huge_record(folder):
    with (certificate(folder) / storage.RECORD).open("ab") as file:
        file.truncate(2 << 30)


def unlisted_array(folder):
    with zipfile.ZipFile(certificate(folder, arrays={"a": ""}) / storage.ARRAYS, "w") as archive:
        archive.writestr("b.npy", b"")
        archive.getinfo("b.npy").file_size = 2 << 30


def huge_model(folder):
    certificate(folder, model_file_sha256=hashlib.sha256().hexdigest())
    with (folder / storage.MODEL).open("wb") as file:
        file.truncate(1 << 40)


def stray_cell(path):
    book = openpyxl.Workbook()
    for row in [("x", "y"), (1, "a"), (2, "b")]:
        book.active.append(row)
    book.active["XFD1048576"] = "stray"
    book.save(path)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads its own size from /proc.")
def test_each_hostile_file_is_refused_under_the_cap(tmp_path):
    cases = [
        (many_keys, "keys", "more than 600,000 keys"),
        (huge_record, "record", "the limit is 16,777,216"),
        (unlisted_array, "array", "unpacks to 2,147,483,648 bytes"),
        (huge_model, "model", "model.keras differs"),
        (stray_cell, "t.xlsx", "stray cells"),
    ]
    for write, name, _ in cases:
        write(tmp_path / name)
    command = [sys.executable, "-c", CAPPED, *(str(tmp_path / name) for _, name, _ in cases)]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    assert child.returncode == 0, child.stderr
    for line, (_, _, cause) in zip(child.stdout.splitlines(), cases, strict=True):
        assert cause in line


def test_a_certificate_that_could_not_be_opened_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("keras_gibbs_core.files.RECORD_LIMITS", storage.files.JsonLimits(items=9))
    with pytest.raises(ValueError, match="fewer statements"):
        certificate(tmp_path / "c")
    assert not (tmp_path / "c").exists()
