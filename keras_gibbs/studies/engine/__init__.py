"""Training any study into a resumable folder. Nothing here knows a shipped study.

- `spec`, `settings`: a study and one of its runs as data, and their TOML form. `validation` checks it.
- `sources`: each study's data as arrays.
- `runner`: which runs are unfinished, and the loop that hands them to an executor.
- `executors`: this process, local processes or a Dask cluster. `startup` begins a local process.
- `worker`, `replaying`, `measurer`: an executor's tasks, which train, train by replay and measure.
- `models`, `convnet`: the network of a run.
- `store`, `tables`: the folder's files, and its records as DataFrames.
"""
