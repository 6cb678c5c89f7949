"""Recognizing what has been counted, since rows that count twice are no independent draws."""

import zlib

import numpy as np

from keras_gibbs_core.records import array_hash
from keras_gibbs_core.samples import hashing

_LEAST_DISTINCT = 20
_LEAST_CHANGES = 40
_STRETCHES = 4
_GROUP_BITS = 1 << 23


def marks(hashes: np.ndarray, name: str | None) -> set[str]:
    """Digests that a batch shares with a repeat of it, in any order, or with its grown file.

    Plain batches, such as ten right answers, also repeat by chance. To refuse those would leave the
    unusual ones, and raise false alarms. So only its name can give such a batch away.
    """
    ordered = np.sort(hashes)
    changes = np.flatnonzero(hashes[1:] != hashes[:-1])
    parts = []
    if np.count_nonzero(ordered[1:] != ordered[:-1]) + 1 >= _LEAST_DISTINCT:
        parts.append([ordered])
    if len(changes) >= _LEAST_CHANGES:
        parts.append([hashes[: changes[_LEAST_CHANGES - 1] + 2]])
    if name is not None:
        parts.append([hashing.text_hashes([name]), hashes])
    return {array_hash(*part)[:20] for part in parts}


def stretch_marks(hashes: np.ndarray) -> set[str]:
    """Digests that a batch is likely to share with one that overlaps it, as a sliding window does.

    They are the least hashes of its stretches of 64 runs of equal rows, which chance never repeats.
    """
    starts = np.flatnonzero(hashes[1:] != hashes[:-1]) + 1
    stretches = hashes[starts[:-1]] + np.diff(starts).astype(np.uint64)
    for length in (1, 2, 4, 8, 16, 32):
        stretches = hashing.mix(stretches[:-length]) + stretches[length:]
    if len(stretches) <= _STRETCHES:
        return set()
    return {f"{each:016x}" for each in np.partition(stretches, _STRETCHES)[:_STRETCHES].tolist()}


def new_groups(met: bytes, ids: np.ndarray) -> tuple[np.ndarray, bytes]:
    """Flag the ids that are surely not in the packed filter `met`, and return it with them.

    An id has one bit. A new group whose bit is taken is left out, whatever its outcome.
    """
    bits = np.zeros(_GROUP_BITS // 8, np.uint8)
    if met:
        bits = np.frombuffer(unpacked(met), np.uint8)
    flags = np.unpackbits(bits)
    places = hashing.mix(ids) % np.uint64(_GROUP_BITS)
    is_new = flags[places] == 0
    flags[places] = 1
    return is_new, zlib.compress(np.packbits(flags).tobytes())


def unpacked(met: bytes) -> bytes:
    try:
        bits = zlib.decompressobj().decompress(met, _GROUP_BITS // 8 + 1)
    except zlib.error:
        bits = b""
    if len(bits) != _GROUP_BITS // 8:
        raise ValueError("The monitor's filter of groups is damaged.")
    return bits
