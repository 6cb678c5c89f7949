"""The record of a guarantee by compression."""

from typing import Any, ClassVar, Literal

from keras_gibbs_core.certificates.guard import SKETCH_ARRAYS
from keras_gibbs_core.certificates.record import Count, Record, Size, Strict

WEIGHT_ARRAYS = ("offset", "scale", "kernel", "bias", "output")


class FrontLayer(Strict, frozen=True):
    """A fixed transform. `verify` fits it again, and the arguments must come out the same."""

    kind: Literal["Standardize", "Squash", "ImageFeatures", "TableEncoder"]
    arguments: dict[str, Any]


class CompressionRecord(Record, frozen=True, kw_only=True, tag="compression"):
    """A model that rests on a few picked rows, whose row numbers are the array `picked`.

    Attributes:
        setting, rounds: the entry of the fixed list that was used.
        list_length: the number of entries in that list. It divides δ.
        picks: the number of picked rows.
        k: the picked rows, plus the other counted rows that the model gets wrong.
        input_shape: the shape of one example; for a table, its number of columns.
        front: the layers before the last scaling and the two dense layers.
    """

    TITLE: ClassVar[str] = "compression, a Gibbs distribution over picked examples"
    ASSUMPTION: ClassVar[str] = (
        "The columns, features and preprocessing were chosen without these rows, and no encoder that "
        "made the inputs ever saw them."
    )

    setting: str
    rounds: Count
    list_length: Size
    picks: Size
    k: Size
    input_shape: tuple[Size, ...]
    front: tuple[FrontLayer, ...]

    def array_names(self) -> set[str]:
        return super().array_names() | {"picked", *WEIGHT_ARRAYS, *SKETCH_ARRAYS}

    def choices(self) -> dict[str, Any]:
        chosen: dict[str, Any] = {"input_shape": self.input_shape}
        for layer in self.front:
            if layer.kind == "ImageFeatures":
                chosen["features"] = layer.arguments.get("kinds")
            if layer.kind == "TableEncoder":
                chosen["meaning"] = layer.arguments.get("meaning")
                chosen["columns"] = [
                    f"{column['name']} ({'categories' if 'vocabulary' in column else 'numbers'})"
                    for column in layer.arguments["columns"]
                ]
        return super().choices() | chosen

    def allowances(self) -> dict[str, float]:
        right = self.k - self.errors
        return {
            f"the {right:,} picked rows that it gets right, which count as errors": right / self.n,
            "allowance for chance in the sample": self.error_bound - self.k / self.n,
        }

    def notes(self) -> list[str]:
        return [
            f"The model contains {self.picks:,} of the training rows, which can be read from its "
            "weights. Share it, and this certificate, only with those who may see them."
        ]
