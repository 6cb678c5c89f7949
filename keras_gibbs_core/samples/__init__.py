"""Whatever data a user passes are converted here, once, to a `Sample`.

- `containers` takes other libraries' arrays, frames and tensors, and `batches` their datasets.
- `files`, `npz` and `dataset` give the samples in a file.
- `labels`, `classes`, `groups` and `subgroups` match values by name.
- `hashing` has the row hash, and `seen` recognizes a set of rows by it.
- `splits` holds rows out, and `premises` looks for evidence that a guarantee would be void.
"""
