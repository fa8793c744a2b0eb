"""Opening the files of a study's rows, to find what is wrong with them and how large their jobs are."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.runtime.errors import InputError, about
from lowpet.study.fingerprint import file_fingerprint
from lowpet.study.plan import MeasuredSubject
from lowpet.study.scans import Scan
lazy from lowpet.api.scans import read_listmode
lazy from lowpet.formats.images import image_files, read_image
lazy from lowpet.formats.listmode import listmode_files
lazy from lowpet.formats.mumap import read_mu_maps
lazy from lowpet.formats.siemens.files import raw_files, read_norm

_USUAL_PROMPTS = 30e6  # stand for those of an image that does not tell


@contextmanager
def noting(problems: list[str], subject: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        problems.append(f"{subject}: {error}" if subject else str(error))


def _image(path: Path) -> dict[str, Any]:
    image = read_image(path, series=True)
    return {
        "prompts": float(np.mean(image.facts.get("Prompts", _USUAL_PROMPTS))),
        "frame_prompts": [],
        "voxels": math.prod(image.shape),
        "volumes": math.prod(image.data.shape[3:]),
        "files_fingerprint": file_fingerprint(image_files(path)),
    }


def _listmode(scan: Scan, path: Path, problems: list[str]) -> dict[str, Any]:
    before, name, norm = len(problems), f"subject {scan.subject}", None
    if scan.norm:
        with noting(problems, name):
            norm = read_norm(Path(scan.norm))
    with noting(problems, name):
        given = scan.model_dump(include={"orientation", "nuclide", "dose_mbq", "injected_s", "weight_kg"})
        listmode = read_listmode(path, **given)
        with about(path):
            if norm:
                listmode.with_norm(norm)
            frames = [listmode.frame(*window) for window in [(scan.start_s, scan.stop_s), *scan.frames]]
            prompts = [listmode.estimate_prompts(frame) for frame in frames]
            if scan.split and prompts[0] == 0:
                raise InputError("has no prompts in its time window, so nothing can be sampled")
            to_ras = listmode.to_ras
        read_mu_maps(scan.mu, to_ras, path)
    if len(problems) > before:
        return {}
    files = listmode_files(path) + (raw_files(Path(scan.norm)) if scan.norm else [])
    return {
        "prompts": prompts[0],
        "frame_prompts": prompts[1:],
        "pairs": getattr(listmode.detection, "pair_count", 0),
        "rings": listmode.scanner.rings,
        "timed": listmode.timing_ps is not None,
        "files_fingerprint": file_fingerprint(files + [file for mu in scan.mu for file in image_files(Path(mu))]),
    }


def inspected(scan: Scan, problems: list[str]) -> MeasuredSubject | None:
    before, name, found = len(problems), f"subject {scan.subject}", {}
    with noting(problems, name):
        found = _listmode(scan, Path(scan.listmode), problems) if scan.listmode else _image(Path(str(scan.image)))
    if scan.mr:
        with noting(problems, name):
            read_image(Path(scan.mr))
    if len(problems) > before:
        return None
    mr_fingerprint = file_fingerprint(image_files(Path(scan.mr)) if scan.mr else [])
    return MeasuredSubject(**scan.model_dump(), **found, mr_fingerprint=mr_fingerprint)
