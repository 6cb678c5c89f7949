import contextlib
import io
import json
import os
import zipfile

import numpy as np
import pytest

from keras_gibbs_core import files


def record(tmp_path, value):
    (tmp_path / "r.json").write_text(f'{{"format_version": 1, "a": {value}}}')
    return files.read_json(tmp_path / "r.json", newest=1)["a"]


def member(shape, data=b"", dtype="<f8"):
    file = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + data


def archive(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("NaN", "NaN is not a finite"),
        ("[-Infinity]", "Infinity is not a finite"),
        ("1e999", "1e999 is not a finite"),
        ('{"b": 1, "c": 2, "\\u0062": 3}', "'b' appears twice"),
        ("[" * 32 + "]" * 32, "nested more than 32"),
        ('["\\\\", ' + "[" * 100_000, "nested more than 32"),
        ("[" + "[]," * 1_400_000 + "0]", "more than 4,000,000"),
        ("{" + '"":0,' * 1_000_000 + '"":0}', "more than 1,000,000 keys"),
        ("9" * 5000, "damaged"),
    ],
    ids=range(9),
)
def test_json_that_we_would_never_write_is_refused(tmp_path, value, message):
    with pytest.raises(ValueError, match=f"r.json.*{message}"):
        record(tmp_path, value)


def test_brackets_inside_text_are_not_nesting(tmp_path):
    value = ['"' + "[" * 99, "\\", "{" * 99, '\\"', "[" * 99, 0.1]
    assert record(tmp_path, json.dumps(value)) == value


def test_a_huge_or_endless_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(files.MAX_JSON_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is 67,108,864"):
        files.read_json(tmp_path / "huge.json", newest=1)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        files.read_arrays(tmp_path / "pipe")


def test_arrays_come_back_as_they_were_saved(tmp_path):
    saved = {
        "columns": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "scalar": np.array(7),
        "none": np.zeros((0, 784), "f"),
        "text": np.array(["", "é"]),
    }
    np.savez_compressed(tmp_path / "a.npz", **saved)
    found = files.read_arrays(tmp_path / "a.npz", {*saved, "absent"}, max_bytes=1000)
    assert list(found) == list(saved)
    for name, array in saved.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ({"b.npy": member((1,), bytes(8))}, {"names": {"a"}}, "unexpected array 'b'"),
        ({"b.npy": member((99,), bytes(792))}, {"max_bytes": 1000}, "limit is 1,000"),
        ({"b.npy": member((10**9,), bytes(8))}, {}, "'b.npy' declares float64.*has 8 bytes"),
        ({"b.npy": member((1,), bytes(16))}, {}, "has 16 bytes"),
        ({"b.npy": member((10**15, 0))}, {}, "declares"),
        ({"b.npy": member((10**15,), dtype="|V0")}, {}, "declares"),
        ({"b.npy": member((1,), b"pickle", "|O")}, {}, "Python objects"),
        ({"b.npy": b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"}, {}, "damaged"),
        ({"a": member((1,), bytes(8))}, {}, "two arrays have one name"),
        ({"notes.txt": b"hello"}, {}, "damaged"),
        ({f"{n}.npy": b"" for n in range(5000)}, {}, "limit is 5,000"),
        ({str(n).zfill(60_000): b"" for n in range(80)}, {}, "too many members"),
    ],
    ids=range(12),
)
def test_no_array_is_unpacked_until_all_have_passed(
    tmp_path, monkeypatch, second, options, message
):
    path = archive(tmp_path / "a.npz", {"a.npy": member((1,), bytes(8))} | second)
    monkeypatch.setattr(np.lib.format, "read_array", lambda *_, **__: pytest.fail("unpacked"))
    with pytest.raises(ValueError, match=f"a.npz.*{message}"):
        files.read_arrays(path, **options)


def test_a_method_that_python_unpacks_without_a_limit_is_refused(tmp_path):
    path = archive(tmp_path / "a.npz", {"a.npy": member((1,), bytes(8))}, zipfile.ZIP_BZIP2)
    with pytest.raises(ValueError, match="other than deflate"):
        files.check_archive(path)


def test_a_damaged_archive_gives_the_right_values_or_is_refused(tmp_path):
    path, generator = tmp_path / "a.npz", np.random.default_rng(0)
    np.savez_compressed(path, a=np.arange(50))
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(500):
        damaged = whole.copy()
        damaged[generator.integers(len(whole), size=2)] = generator.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        with contextlib.suppress(ValueError):
            assert all(a.tolist() == list(range(50)) for a in files.read_arrays(path).values())
