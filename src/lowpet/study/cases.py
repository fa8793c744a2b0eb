"""Reading the test subjects of a job that applies one denoiser to them all."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lowpet.formats.images import read_image
from lowpet.image.image import Image
from lowpet.io.models import read_model
from lowpet.methods import make_method
from lowpet.methods._denoiser import Counts, Denoiser, Model
lazy from lowpet.io.acquisitions import read_acquisition


class Case(NamedTuple):
    names: dict[str, str]  # subject, level and sampling
    scans: list[list[Image]]  # the method's reconstructions of each realisation
    mr: Image | None
    references: dict[str, Image]
    regions: np.ndarray
    model: Model
    counts: list[Counts]  # of each realisation


def model_for(spec: dict[str, Any], path: str | None) -> Model:
    return read_model(Path(path)) if path else make_method(Denoiser, spec).untrained()


def counts_in(path: str | None) -> Counts:
    """They are read when a method asks, and not kept."""

    def read() -> Any:
        return read_acquisition(Path(str(path)))

    return read if path else None


def read_cases(spec: dict[str, Any], cases: list[dict[str, Any]]) -> Iterator[Case]:
    model = cache(lambda path: model_for(spec, path))
    for case in cases:
        first = case["realisations"][0]
        yield Case(
            case["names"],
            [[read_image(Path(path), constant=True) for path in each["pets"]] for each in case["realisations"]],
            read_image(Path(first["mr"])) if "mr" in first else None,
            {kind: read_image(Path(path)) for kind, path in case["references"].items()},
            read_image(Path(case["regions"])).data,
            model(first.get("model")),
            [counts_in(each.get("counts")) for each in case["realisations"]],
        )
