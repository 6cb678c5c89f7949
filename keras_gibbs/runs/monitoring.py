"""Reading a file of new rows for a monitor that runs the model."""

from collections.abc import Sequence

from keras_gibbs.runs import data as loading
from keras_gibbs_core import files
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.commands.monitoring import NewFile
from keras_gibbs_core.monitoring.batches import Batch
from keras_gibbs_core.samples import pixels
from keras_gibbs_core.samples.files import Reading, features_in
from keras_gibbs_core.tables.options import key
from keras_gibbs_core.tables.table import Table


def read_rows(certificate: Certificate, file: NewFile) -> Batch:
    """A table, or an .npz file with `x` and perhaps `y`."""
    record = certificate.record
    options = file.options(record)
    if file.data.suffix.lower() != ".npz":

        def read(table: Table, by: Sequence[str]) -> Batch:
            return Batch(features_in(table, Reading(table.options, by)), has_labels=True)

        return file.batch(record, loading.for_models(options, [certificate]), read)
    arrays = {key(name): array for name, array in files.read_arrays(file.data).items()}
    if "x" not in arrays:
        raise ValueError(f"{file.data} needs an array `x`. It has {list(arrays)}.")
    x = pixels.on_scale(record.model.pixels, pixels.unit_features(arrays["x"]))
    y = None if file.unlabelled else arrays.get("y")
    return Batch.of(certificate, x, y, arrays.get(key(options.group or "")), None, ())
