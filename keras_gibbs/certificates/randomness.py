"""Random numbers that anyone can regenerate, whatever their backend or library versions.

A stream is SHAKE-256 of its name: the parts, as text, joined by "/". Each 8 bytes of it, read as
a little-endian integer v, give the uniform (⌊v / 2¹²⌋ + ½) / 2⁵², and a normal is Φ⁻¹ of that.
"""

import hashlib
import math

import numpy as np
from scipy import special


def uniforms(count: int, *name: object) -> np.ndarray:
    stream = hashlib.shake_256("/".join(map(str, name)).encode()).digest(8 * count)
    return ((np.frombuffer(stream, "<u8") >> np.uint64(12)) + 0.5) * 2.0**-52


def normals(shape: tuple[int, ...], *name: object) -> np.ndarray:
    return special.ndtri(uniforms(math.prod(shape), *name)).reshape(shape)


def permutation(count: int, *name: object) -> np.ndarray:
    return np.argsort(uniforms(count, *name), kind="stable")
