import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from keras_gibbs_core.samples import hashing

X = np.array([[0, 1.5, 0], [2, 0, 0], [0, 0, 0], [1.5, 0, 0]])


def hashes_of(x, rows=4):
    return hashing.row_hashes(hashing.blocks_of(x, rows), rows).tolist()


def test_the_hash_is_the_one_that_stored_files_rely_on():
    def mix(value):
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            value = (value ^ value >> shift) * factor % 2**64
        return value ^ value >> 31

    one_and_a_half = 0x3FC00000
    assert hashes_of(X)[0] == mix(one_and_a_half * (mix(2) | 1) % 2**64)


def test_sparse_rows_hash_alike_in_every_format():
    expected = hashes_of(sparse.csr_array(X))
    assert len(set(expected)) == 4
    assert hashes_of(sparse.coo_matrix(X)) == hashes_of(sparse.csc_array(X)) == expected


@pytest.mark.parametrize(
    "cells",
    [["a", "b", "12e3456", "12e3457"], [[1], [1, 2], [2, 1], []], [b"\xff", b"\xfe", b"a", b"b"]],
    ids=["text", "ragged", "bytes"],
)
def test_a_row_hashes_alike_whatever_other_rows_come_with_it(cells):
    found = hashes_of(cells)
    assert len(set(found)) == 4
    assert hashes_of(pd.Series(cells)) == found
    assert hashes_of(cells[:2], 2) == found[:2]


@pytest.mark.parametrize("heights", [(2, 2, 2, 2), (2, 3, 2, 3)])
def test_pictures_hash_as_their_pixels_do(heights):
    arrays = [np.full((height, 2), row, np.uint8) for row, height in enumerate(heights)]
    assert hashes_of([*map(Image.fromarray, arrays)]) == hashes_of(arrays)
    assert len(set(hashes_of(arrays))) == 4


def test_records_hash_as_a_frame_does():
    table = pd.DataFrame({"size": X[:, 0], "tags": [{"b", "a"}, {"a"}, set(), {"b"}]})
    listed = table.assign(tags=table["tags"].map(sorted))
    assert hashes_of(table.to_records(index=False)) == hashes_of(listed)


def test_the_fingerprint_tells_another_order_from_other_labels():
    hashes = np.array(hashes_of(X), np.uint64)
    labels = np.array([0, 1, 1, 0])
    first = hashing.fingerprint(hashes, labels, True)
    turned = hashing.fingerprint(hashes[::-1], labels[::-1], True)
    assert turned.sha256 != first.sha256
    assert turned.unordered_sha256 == first.unordered_sha256
    assert hashing.fingerprint(hashes, 1 - labels, True).unordered_sha256 != first.unordered_sha256


def test_a_frame_is_hashed_without_a_copy_and_with_one_zero_and_one_nan():
    table = pd.DataFrame({"a": np.array([0.0, -0.0, np.nan, -np.nan], np.float32)})
    (block,) = hashing.blocks_of(table, 4)
    assert np.shares_memory(block.values, table["a"].to_numpy())
    zero, nan = hashes_of(np.array([0.0, np.nan]), 2)
    assert hashes_of(table) == [zero, zero, nan, nan]


def test_some_rows_come_with_all_their_copies():
    blocks = hashing.blocks_of(np.tile(np.random.default_rng(0).random((5000, 3)), (2, 1)), 10_000)
    rows = hashing.some_rows(blocks, 10_000, 1000)
    assert 800 < len(rows) < 1200
    assert rows[rows < 5000].tolist() == (rows[rows >= 5000] - 5000).tolist()
    assert (hashing.row_hashes(blocks, rows) == hashing.row_hashes(blocks, 10_000)[rows]).all()
