"""A model on disk: a safetensors file that carries its own description. Loading it runs no code."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lowpet import __version__
from lowpet.atomic import atomic
from lowpet.errors import InputError, about
from lowpet.methods import make_method
from lowpet.methods._denoiser import Denoiser, Model

MODEL_FORMAT = 1


def write_model(model: Model, path: Path) -> None:
    description = {
        "format": MODEL_FORMAT,
        "version": __version__,
        "method": model.method.spec(),
        "uses_mr": model.uses_mr,
        "subjects": model.subjects,
        "counts": model.counts,
        "voxel_mm": model.voxel_mm,
        "training": model.training,
    }
    with atomic(path) as partial:
        partial.write_bytes(save(model.weights, {"lowpet": json.dumps(description)}))


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with about(path), safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["lowpet"])
            if description["format"] != MODEL_FORMAT:
                raise InputError(f"has format {description['format']!r}, not {MODEL_FORMAT}; upgrade lowpet")
            return Model(
                method=make_method(Denoiser, description["method"]),
                uses_mr=bool(description["uses_mr"]),
                weights={name: file.get_tensor(name) for name in file.keys()},  # noqa: SIM118
                subjects=tuple(description["subjects"]),
                counts=description["counts"],
                voxel_mm=description["voxel_mm"] and tuple(description["voxel_mm"]),
                training=description["training"],
            )
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError):
        raise InputError(
            f"{path}: not a whole lowpet model; give a .safetensors file from a study's models folder"
        ) from None
