"""The folder that `train` fills: whose it is, and what it holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_gibbs.guarantees import companions
from keras_gibbs.guarantees.checking import load_certificate
from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs.guarantees.predictor import KerasPredictor
from keras_gibbs_core import files
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.commands.summary import summary
from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.migrations.runs import FORMAT_VERSION, upgraded

INDEX = "train.json"
CHECKPOINT = "checkpoint.npz"
CERTIFICATE = "certificate"
EXPORT = companions.EXPORT
HISTORY = "history.csv"
_OUTPUTS = (storage.MODEL, CERTIFICATE, EXPORT, HISTORY, "history.png", "rounds.csv", "rounds.png")
# Until there is a certificate these may change, since they do not affect training.
_OF_THE_CERTIFICATE = (
    *("delta", "compared", "rates", "per_class", "positive", "by", "subgroups"),
    *("require", "threshold", "sides", "costs", "assume"),
)


def earlier_index(folder: Path) -> dict[str, Any] | None:
    """The index of the folder's job. None if there is none, or it stopped before any result."""
    if not (folder / INDEX).exists():
        return None
    # It is read even if it is alone, since a user's own file may have this name.
    index = files.read_json(folder / INDEX, newest=FORMAT_VERSION)
    if "request" not in index:
        raise FileExistsError(f"{folder} holds other files. Choose a new or empty folder.")
    has_result = any(path.name != INDEX and path.name[0] != "." for path in files.entries(folder))
    return upgraded(index) if has_result else None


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
    if name == "names":  # an earlier format stores fewer names
        return any(job[name][part] != value for part, value in stored[name].items())
    return stored[name] != job.get(name)


def write_index(folder: Path, index: Mapping[str, Any]) -> None:
    files.write_json(folder / INDEX, index, overwrite=True)


def missing_files(folder: Path, index: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name in _OUTPUTS
        if name in index["summary"]["files"] and not (folder / name).exists()
    ]


def identity(certificate: Certificate) -> dict[str, Any]:
    """What tells the run's certificate from another, as JSON."""
    record = certificate.record
    hashes = {"weights": record.model.weights_sha256, "rows": record.rows.fingerprint.sha256}
    return summary(certificate)["guarantees"] | hashes


def stored_certificate(folder: Path, expected: Mapping[str, Any]) -> Certificate | None:
    """The certificate that the folder or its export still holds. Raises if either holds another."""
    found = []
    for name, inside in ((CERTIFICATE, ""), (EXPORT, storage.ASSETS)):
        if not _is_filled(folder / name):
            continue
        place = folder / name / inside
        if not (place / storage.RECORD).exists():
            raise _not_its_own(folder / name)
        found.append(load_certificate(place))
        if not expected.items() <= identity(found[-1]).items():
            raise _not_its_own(folder / name)
    return next(iter(found), None)


def write_outputs(certificate: Certificate, folder: Path, *, is_finished: bool = False) -> None:
    """Write what the folder lacks. Raises before that if a file there is not this certificate's.

    The model's file comes first, so that no certificate lies beside one without its cut-off.
    """
    file, predictor = folder / storage.MODEL, certificate.unchanged_model().predictor
    assert isinstance(predictor, KerasPredictor)
    if not is_finished:
        stored_certificate(folder, identity(certificate))
    if file.exists():
        try:
            companions.check_model(file, certificate.record, predictor, None)
        except (ValueError, VerificationError):
            raise _not_its_own(file) from None
    if not (is_finished and file.exists()):
        content = KERAS.model_bytes(predictor, certificate.record, certificate.arrays)
        assert content is not None
        files.write_bytes(file, content, overwrite=True)
    if not _is_filled(folder / CERTIFICATE):
        certificate.save(folder / CERTIFICATE)
    if not _is_filled(folder / EXPORT):
        certificate.export(folder / EXPORT)


def written_files(folder: Path) -> list[str]:
    return sorted(name for name in _OUTPUTS if (folder / name).exists())


def _is_filled(path: Path) -> bool:
    return path.is_dir() and bool(files.entries(path))


def _not_its_own(path: Path) -> FileExistsError:
    return FileExistsError(
        f"{path} is not the run's certified model, or has another certificate. Move it, and the "
        "same command writes the run's own."
    )
