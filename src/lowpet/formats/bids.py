"""BIDS: finding a subject's T1 in a dataset, and writing a study's images as a derivative."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from lowpet import __version__
from lowpet.runtime.errors import InputError

_VERSION = "1.10.0"
_SETTINGS = "ReconMethodParameterLabels", "ReconMethodParameterValues", "ReconMethodParameterUnits"
_README = """# lowpet

PET images that lowpet reconstructed and denoised, for research use only. `desc` names the method, as the study's
config does; `rec-frames` is a series. Each sidecar has the settings and the corrections.
"""


def label(name: str) -> str:
    """BIDS allows only letters and digits."""
    return re.sub(r"[^A-Za-z0-9]", "", name)


def subject_folder(subject: str) -> Path:
    """From a name such as 01, sub-01 or sub-01_ses-2."""
    first, *session = re.split(r"[-_]ses-", subject.removeprefix("sub-"), maxsplit=1)
    return Path(f"sub-{label(first)}", *(f"ses-{label(each)}" for each in session))


def find_t1(dataset: Path, subject: str) -> Path | None:
    if not (dataset / "dataset_description.json").is_file():
        raise InputError(f"config: bids: {dataset} has no dataset_description.json; give the dataset's top folder")
    if not (folder := dataset / subject_folder(subject)).is_dir():
        raise InputError(
            f"the BIDS dataset has no {subject_folder(subject)}; name the subject as it does, or give 'mr'"
        )
    found = sorted(path for pattern in ("anat", "ses-*/anat") for path in folder.glob(f"{pattern}/sub-*_T1w.nii*"))
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise InputError(f"has several T1 images ({names}); name the subject like sub-01_ses-1, or give one as 'mr'")
    return found[0] if found else None


def _sidecar(facts: dict[str, Any]) -> dict[str, Any]:
    """BIDS takes only numbers as a reconstruction's settings."""
    facts = facts | {"SkullStripped": False}
    rows = zip(*(facts.get(key, []) for key in _SETTINGS), strict=True)
    numeric = [row for row in rows if isinstance(row[1], int | float)]
    return facts | ({key: [row[n] for row in numeric] for n, key in enumerate(_SETTINGS)} if numeric else {})


def is_replaceable(folder: Path) -> bool:
    """Whether it is empty or a derivative of ours, even one that was cut off."""
    readme = folder / "README.md"
    return not any(folder.glob("*")) or (readme.is_file() and readme.read_bytes().startswith(b"# lowpet\n"))


def write_derivative(folder: Path, title: str, images: list[tuple[str, str, bool, str]]) -> None:
    """Each image is a subject, a method, whether it is a series, and the path of its .nii.gz."""
    folder.mkdir(parents=True)
    (folder / "README.md").write_text(_README, newline="\n")
    for subject, method, series, source in images:
        home = subject_folder(subject)
        stem = "_".join([*home.parts, *["rec-frames"] * series, f"desc-{label(method)}", "pet"])
        (place := folder / home / "pet").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, place / f"{stem}.nii.gz")
        facts = json.loads(Path(source.removesuffix(".nii.gz") + ".json").read_bytes())
        (place / f"{stem}.json").write_text(json.dumps(_sidecar(facts), indent=1) + "\n")
    made_by = [{"Name": "lowpet", "Version": __version__}]
    description = {"Name": title, "BIDSVersion": _VERSION, "DatasetType": "derivative", "GeneratedBy": made_by}
    (folder / "dataset_description.json").write_text(json.dumps(description, indent=1) + "\n")
