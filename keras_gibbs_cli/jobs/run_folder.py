"""The folder that `train` fills: whose it is, and what it holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_gibbs.guarantees.checking import load_certificate
from keras_gibbs_core import files
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.certificate import Certificate

FORMAT_VERSION = 2
INDEX = "train.json"
CHECKPOINT = "checkpoint.npz"
# Until there is a certificate these may change, since they do not affect training.
_OF_THE_CERTIFICATE = ("rates", "positive", "by", "require", "threshold", "subgroups")


def is_in_format_1(folder: Path) -> bool:
    """Whether release 0.1.0 left results in `folder`, so that its cells must keep their meaning."""
    if not (folder / INDEX).exists() or len(list(folder.glob("[!.]*"))) == 1:
        return False
    return files.read_json(folder / INDEX, newest=FORMAT_VERSION)["format_version"] == 1


def claim(folder: Path, request: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Mark the folder as this job's, or check that it is, and return its index.

    An index in format 1 lacks the later options, which then had their `defaults`.
    """
    # A job that stopped before it had any result leaves the folder free for another.
    if {path.name for path in folder.glob("[!.]*")} <= {INDEX}:
        start = {"format_version": FORMAT_VERSION, "request": request}
        files.write_json(folder / INDEX, start, overwrite=True)
    index = files.read_json(folder / INDEX, newest=FORMAT_VERSION)
    stored = {**defaults, "names": request["names"], **index["request"]}
    free = () if "summary" in index or (folder / "certificate").exists() else _OF_THE_CERTIFICATE
    differing = [name for name in request if name not in free and stored.get(name) != request[name]]
    classes = list(index.get("summary", {}).get("guarantees", {}).get("class_error_bounds", ()))
    if "names" not in index["request"] and classes and classes != request["names"]["classes"]:
        is_renamed = not all(name == str(number) for number, name in enumerate(classes))
        differing += ["names"] if is_renamed else []
    if differing:
        raise FileExistsError(
            f"{folder} holds a run with other {', '.join(differing)}. Choose a new folder."
        )
    return index | {"request": request}


def missing_files(folder: Path, index: Mapping[str, Any]) -> list[str]:
    return [name for name in index["summary"]["files"] if not (folder / name).exists()]


def stored_certificate(folder: Path) -> Certificate | None:
    """The certificate that the folder or its export still holds."""
    for place in (folder / "certificate", folder / "saved_model" / storage.ASSETS):
        if (place / storage.RECORD).exists():
            return load_certificate(place)
    return None


def write_outputs(certificate: Certificate, folder: Path, *, only_missing: bool = False) -> None:
    if not (only_missing and (folder / storage.MODEL).exists()):
        certificate.model.save(folder / storage.MODEL)
    if not (only_missing and (folder / "certificate").exists()):
        certificate.save(folder / "certificate", overwrite=True)
    if not (only_missing and (folder / "saved_model").exists()):
        certificate.export(folder / "saved_model", overwrite=True)


def written_files(folder: Path) -> list[str]:
    return sorted(
        path.name for path in folder.glob("[!.]*") if path.name not in (INDEX, CHECKPOINT)
    )
