"""Reading the test subjects of a job that applies one method to them all."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.evaluate.realisation import Realisation
from lowpet.formats.images import read_image
from lowpet.image.image import Image
from lowpet.io.models import read_model
from lowpet.methods import make_method
from lowpet.methods._base import Method, Model
from lowpet.runtime.device import Device


@dataclass(frozen=True, eq=False)
class Case:
    names: dict[str, str]  # subject, level and sampling
    realisations: list[Realisation]
    mr: Image | None
    references: dict[str, Image]
    regions: np.ndarray


def read_cases(spec: dict[str, Any], cases: list[dict[str, Any]], device: Device) -> Iterator[Case]:
    @cache
    def model(path: str | None) -> Model:
        return read_model(Path(path)) if path else make_method(Method, spec).untrained()

    def realisation(files: dict[str, Any]) -> Realisation:
        pets = [read_image(Path(path), constant=True) for path in files.get("pets", [])]
        return Realisation(pets, files.get("counts"), model(files.get("model")), device)

    for case in cases:
        mr = case["realisations"][0].get("mr")
        yield Case(
            case["names"],
            list(map(realisation, case["realisations"])),
            read_image(Path(mr)) if mr else None,
            {kind: read_image(Path(path)) for kind, path in case["references"].items()},
            read_image(Path(case["regions"])).data,
        )
