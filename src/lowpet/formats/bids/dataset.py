"""Finding the images in a raw BIDS dataset."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lowpet.formats.bids.layout import entities, stem, subject_folder
from lowpet.formats.image_names import NIFTI, beside
from lowpet.formats.sidecars import read_sidecar
from lowpet.runtime.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PetRecord:
    """One PET image of a dataset."""

    name: str  # its entities, like sub-01_ses-2_trc-FDG_run-1; no other image of the dataset has the same
    subject: str  # like sub-01; all of a subject's images belong in one split
    entities: dict[str, str]  # like {"sub": "01", "ses": "2", "trc": "FDG", "run": "1"}
    image: Path
    t1: Path | None
    facts: dict[str, Any]  # as `read_image` gives them: inherited ones too, and nothing that identifies anyone


def _check_top(dataset: Path) -> None:
    if not (dataset / "dataset_description.json").is_file():
        raise InputError(f"config: bids: {dataset} has no dataset_description.json; give the dataset's top folder")


def _images(folder: Path, datatype: str, suffix: str) -> list[Path]:
    """In a subject's folder and its sessions, or in one session's."""
    patterns = [f"{session}{datatype}/sub-*_{suffix}{ending}" for session in ("", "ses-*/") for ending in NIFTI]
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def find_t1(dataset: Path, subject: str) -> Path | None:
    _check_top(dataset)
    if not (folder := dataset / subject_folder(subject)).is_dir():
        raise InputError(
            f"the BIDS dataset has no {subject_folder(subject)}; name the subject as it does, or give 'mr'"
        )
    if len(found := _images(folder, "anat", "T1w")) > 1:
        names = ", ".join(path.name for path in found)
        raise InputError(f"has several T1 images ({names}); name the subject like sub-01_ses-1, or give one as 'mr'")
    return found[0] if found else None


def _t1_for(pet: Path, t1s: list[Path]) -> Path | None:
    """From the PET's session, or else from the only session that has any: the first that has no contrast agent."""
    t1s = [path for path in t1s if "_part-" not in path.name or "_part-mag" in path.name]
    chosen = [path for path in t1s if path.parent.parent == pet.parent.parent] or t1s
    if len({path.parent for path in chosen}) > 1:
        log.warning("%s: has no T1, because its own session has none and several others have one", pet.name)
        return None
    return min(chosen, key=lambda path: "_ce-" in path.name, default=None)


def list_pet_images(dataset: str | Path) -> list[PetRecord]:
    """Every PET image of a raw dataset, in the order of their paths. No image is opened."""
    _check_top(dataset := Path(dataset).expanduser())
    records: dict[str, PetRecord] = {}
    for folder in sorted(filter(Path.is_dir, dataset.glob("sub-*"))):
        t1s = _images(folder, "anat", "T1w")
        for image in _images(folder, "pet", "pet"):
            given = beside(image, "").name.removesuffix("_pet")
            name, found = stem(given), entities(given)
            if given.count("_") + 1 != len(found) or f"sub-{found['sub']}" != stem(folder.name):
                raise InputError(
                    f"{image}: a raw PET image is named by its folder's subject, and then by ses, task, trc, rec "
                    "and run alone; rename it, or give the raw dataset and not a derivative"
                )
            record = PetRecord(name, f"sub-{found['sub']}", found, image, _t1_for(image, t1s), read_sidecar(image))
            if (earlier := records.setdefault(name.lower(), record)) is not record:
                raise InputError(f"{earlier.image} and {image} have the same entities; remove or rename one")
    if not records:
        raise InputError(f"{dataset}: has no PET image like sub-01/pet/sub-01_pet.nii.gz; give a PET-BIDS dataset")
    return list(records.values())
