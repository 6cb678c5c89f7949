"""The folder that `train` fills: whose it is, and what it holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_gibbs.guarantees.checking import load_certificate
from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs.networks import archive
from keras_gibbs_core import files
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.migrations.runs import FORMAT_VERSION, upgraded

INDEX = "train.json"
CHECKPOINT = "checkpoint.npz"
CERTIFICATE = "certificate"
EXPORT = "saved_model"
HISTORY = "history.csv"
# Until there is a certificate these may change, since they do not affect training.
_OF_THE_CERTIFICATE = (
    *("delta", "compared", "rates", "per_class", "positive", "by", "subgroups"),
    *("require", "threshold", "sides", "costs", "assume"),
)


def earlier_index(folder: Path) -> dict[str, Any] | None:
    """The index of the job that the folder holds. One that stopped with no result leaves it free."""
    names = {path.name for path in folder.glob("[!.]*")}
    if INDEX not in names:
        return None
    # It is read even if it is alone, since a user's own file may have this name.
    index = files.read_json(folder / INDEX, newest=FORMAT_VERSION)
    if "request" not in index:
        raise FileExistsError(f"{folder} holds other files. Choose a new or empty folder.")
    return None if len(names) == 1 else upgraded(index)


def claim(folder: Path, job: Mapping[str, Any], start: Mapping[str, Any]) -> dict[str, Any]:
    """Mark the folder as this job's, or check that it is, and return its index.

    `start` says how the job splits its rows and reads its cells.
    """
    index = earlier_index(folder)
    if index is None:
        index = {"format_version": FORMAT_VERSION, **start, "request": job}
        write_index(folder, index)
        return index
    is_certified = "summary" in index or (folder / CERTIFICATE).exists()
    free = () if is_certified else _OF_THE_CERTIFICATE
    stored = index["request"]
    differing = [name for name in stored if name not in free and _differs(name, stored, job)]
    differing += [name for name in start if index[name] != start[name]]
    if differing:
        raise FileExistsError(
            f"{folder} holds a run with other {', '.join(differing)}. Choose a new folder."
        )
    index["request"] = job
    if not is_certified:
        write_index(folder, index)
    return index


def _differs(name: str, stored: Mapping[str, Any], job: Mapping[str, Any]) -> bool:
    if name == "names":  # an earlier format knows fewer of them
        return any(job[name][part] != value for part, value in stored[name].items())
    return stored[name] != job.get(name)


def write_index(folder: Path, index: Mapping[str, Any]) -> None:
    files.write_json(folder / INDEX, index, overwrite=True)


def missing_files(folder: Path, index: Mapping[str, Any]) -> list[str]:
    return [name for name in index["summary"]["files"] if not (folder / name).exists()]


def stored_certificate(folder: Path) -> Certificate | None:
    """The certificate that the folder or its export still holds."""
    for place in (folder / CERTIFICATE, folder / EXPORT / storage.ASSETS):
        if (place / storage.RECORD).exists():
            return load_certificate(place)
    return None


def refuse_other_model(certificate: Certificate, folder: Path) -> None:
    """Raise if the run's model file has been replaced, as by one that was trained further."""
    file = folder / storage.MODEL
    certified = certificate.record.model.weights_sha256
    if file.exists() and certified not in archive.weights_hashes(archive.load_model(file)):
        raise FileExistsError(
            f"{file} is not the run's certified model. Move it, and the same command writes the "
            "certified one again."
        )


def write_outputs(certificate: Certificate, folder: Path, *, only_missing: bool = False) -> None:
    """The model's file comes first, so that no certificate lies beside one without its cut-off."""
    if not (only_missing and (folder / storage.MODEL).exists()):
        predictor = certificate.unchanged_model().predictor
        content = KERAS.model_bytes(predictor, certificate.record, certificate.arrays)
        assert content is not None
        files.write_bytes(folder / storage.MODEL, content, overwrite=True)
    if not (only_missing and (folder / CERTIFICATE).exists()):
        certificate.save(folder / CERTIFICATE, overwrite=True)
    if not (only_missing and (folder / EXPORT).exists()):
        certificate.export(folder / EXPORT, overwrite=True)


def written_files(folder: Path) -> list[str]:
    return sorted(
        path.name for path in folder.glob("[!.]*") if path.name not in (INDEX, CHECKPOINT)
    )
