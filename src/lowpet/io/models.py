"""A model on disk: a safetensors file that carries its own description. Loading it runs no code."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lowpet import __version__
from lowpet.methods import make_method
from lowpet.methods._base import MOST_PARAMETERS, Method, Model
from lowpet.runtime.atomic import atomic
from lowpet.runtime.errors import InputError, about

MODEL_FORMAT = 1
_Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Facts(BaseModel):
    method: dict[str, Any]
    uses_mr: bool
    subjects: tuple[str, ...]
    counts: float | None
    voxel_mm: tuple[_Length, _Length, _Length] | None
    training: dict[str, Any]


def write_model(model: Model, path: Path) -> None:
    facts = {key: getattr(model, key) for key in _Facts.model_fields} | {"method": model.method.spec()}
    description = {"format": MODEL_FORMAT, "version": __version__} | facts
    with atomic(path) as partial:
        partial.write_bytes(save(model.weights, {"lowpet": json.dumps(description)}))


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if (size := path.stat().st_size) > 4 * MOST_PARAMETERS:
        raise InputError(f"{path}: has {size:,} bytes, and the limit for a model is {4 * MOST_PARAMETERS >> 30} GiB")
    try:
        with about(path), safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["lowpet"])
            if description["format"] != MODEL_FORMAT:
                raise InputError(f"has format {description['format']!r}, not {MODEL_FORMAT}; upgrade lowpet")
            facts = dict(_Facts.model_validate(description))
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return Model(method=make_method(Method, facts.pop("method")), weights=weights, **facts)
    except SafetensorError, json.JSONDecodeError, ValidationError, KeyError, TypeError:
        raise InputError(
            f"{path}: not a whole lowpet model; give a .safetensors file from a study's models folder"
        ) from None
