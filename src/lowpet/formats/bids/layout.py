"""BIDS's names, and what every dataset that lowpet writes has in common."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lowpet import __version__
from lowpet.runtime.errors import InputError

_VERSION = "1.10.0"
_ENTITIES = ("sub", "ses", "task", "acq", "ce", "trc", "rec", "run", "desc")  # in the order that a name has them
_SETTINGS = "ReconMethodParameterLabels", "ReconMethodParameterValues", "ReconMethodParameterUnits"
_HEADING = "# lowpet\n"


def label(name: str) -> str:
    """BIDS allows only letters and digits."""
    return re.sub(r"[^A-Za-z0-9]", "", name)


def entities(name: str) -> dict[str, str]:
    """From a name such as 01, sub-01, 01_ses-2 or sub-01_ses-2_trc-FDG_run-1."""
    between = r"[-_](ses)-|_(task|acq|ce|trc|rec|run)-" if name.startswith("sub-") else r"[-_](ses)-"
    subject, *rest = (part for part in re.split(between, name.removeprefix("sub-")) if part is not None)
    return {"sub": label(subject)} | dict(zip(rest[::2], map(label, rest[1::2]), strict=True))


def stem(name: str, **more: str) -> str:
    """A file's name up to its suffix, with further entities. Two rows may not have the same."""
    found = entities(name) | more
    return "_".join(f"{key}-{found[key]}" for key in _ENTITIES if key in found)


def subject_folder(name: str) -> Path:
    """The subject's folder, or the session's if the name has one."""
    return Path(*(f"{key}-{value}" for key, value in entities(name).items() if key in ("sub", "ses")))


def pet_path(folder: Path, name: str, **more: str) -> Path:
    """The place of a new image in a dataset."""
    path = folder / subject_folder(name) / "pet" / f"{stem(name, **more)}_pet.nii.gz"
    if path.exists():
        raise InputError(f"{name}: another image is {path.name} too, as BIDS drops - and _ from labels; rename one")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def with_numeric_settings(facts: dict[str, Any]) -> dict[str, Any]:
    """BIDS takes only numbers as a reconstruction's settings."""
    labels, values, units = (facts.get(key, []) for key in _SETTINGS)
    if not values or not len(labels) == len(values) == len(units):
        return facts
    rows = zip(labels, values, units, strict=True)
    numeric = [(name, value + 0, unit) for name, value, unit in rows if isinstance(value, int | float)]  # True is 1
    if not numeric:
        return {key: value for key, value in facts.items() if key not in _SETTINGS} | {_SETTINGS[0]: ["none"]}
    return facts | {key: [row[n] for row in numeric] for n, key in enumerate(_SETTINGS)}


def is_replaceable(folder: Path) -> bool:
    """Whether it is empty or a dataset of ours, even one that was cut off."""
    readme = folder / "README.md"
    return not any(folder.glob("*")) or (readme.is_file() and readme.read_bytes().startswith(_HEADING.encode()))


@contextmanager
def new_dataset(folder: Path, title: str, kind: str, readme: str) -> Iterator[Path]:
    """A described, empty dataset, which takes the place of `folder` if the block succeeds."""
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder}: exists; name a new or empty folder for the BIDS dataset")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        (partial := Path(scratch, "dataset")).mkdir()
        (partial / "README.md").write_text(f"{_HEADING}\n{readme}", newline="\n")
        made_by = [{"Name": "lowpet", "Version": __version__}]
        description = {"Name": title, "BIDSVersion": _VERSION, "DatasetType": kind, "GeneratedBy": made_by}
        (partial / "dataset_description.json").write_text(json.dumps(description, indent=1) + "\n")
        yield partial
        partial.replace(folder)
