"""What every fixed transform offers."""

from typing import Any, ClassVar, Protocol

import numpy as np


class Transform(Protocol):
    """A function of one row. Certificates count errors with it, so a released one cannot change.

    `KIND` and `arguments` are what a certificate stores. The Keras layer takes the same arguments.
    """

    KIND: ClassVar[str]

    def transform(self, x: Any, xp: Any) -> Any:
        """Apply the function with the array module `xp`: NumPy in float64, or `keras.ops`."""

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs, as JSON values."""


def constant(values: Any, xp: Any) -> Any:
    """`values` in the precision that goes with `xp`."""
    if xp is np:
        return np.asarray(values, np.float64)
    return xp.convert_to_tensor(np.asarray(values, np.float32))
