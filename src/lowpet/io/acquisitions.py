"""An Acquisition on disk: safetensors with a JSON description, compressed with Zstandard."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import zstandard
from safetensors import SafetensorError
from safetensors.numpy import load, save

from lowpet.atomic import atomic
from lowpet.errors import InputError
from lowpet.physics.acquisition import Acquisition
from lowpet.physics.attenuation import MuMap
from lowpet.physics.geometry import Geometry
from lowpet.physics.grid import Grid
from lowpet.physics.norm import Norm
from lowpet.physics.scanner import Scanner
from lowpet.physics.scatter import Scatter

ACQUISITION_FORMAT = 1


def write_acquisition(acquisition: Acquisition, path: Path) -> None:
    geometry, norm = acquisition.geometry, asdict(acquisition.norm)
    description = {
        "format": ACQUISITION_FORMAT,
        "scanner": asdict(geometry.scanner),
        "grid": asdict(geometry.grid),
        "mu_grid": acquisition.mu and asdict(acquisition.mu.grid),
        "scale": acquisition.scale,
        "bq_s_per_count": norm.pop("bq_s_per_count"),
        "facts": acquisition.facts,
    }
    arrays = {
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
        "counts": acquisition.counts.astype(np.min_scalar_type(int(acquisition.counts.max()))),
        "first_bin": geometry.window.first_bin,
        "to_ras": geometry.to_ras,
        "singles": acquisition.singles,
        "mu": acquisition.mu and acquisition.mu.per_cm,
        "scatter": acquisition.scatter and acquisition.scatter.nodes,
    } | {f"norm.{name}": part for name, part in norm.items()}
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None})
    with atomic(path) as partial:
        partial.write_bytes(zstandard.ZstdCompressor(level=1, write_checksum=True).compress(content))


def read_acquisition(path: Path) -> Acquisition:
    try:
        arrays = load(zstandard.decompress(path.read_bytes()))
        description = json.loads(arrays["description"].tobytes())
    except (zstandard.ZstdError, SafetensorError, KeyError):
        raise InputError(
            f"{path}: not a whole lowpet acquisition; delete it, and the workflow makes it again"
        ) from None
    if description["format"] != ACQUISITION_FORMAT:
        raise InputError(f"{path}: has format {description['format']}, not {ACQUISITION_FORMAT}; upgrade lowpet")
    fields = description["scanner"]
    scanner = Scanner(**fields | {"energy_window_kev": tuple(fields["energy_window_kev"])})
    geometry = Geometry(scanner, Grid(**description["grid"]), arrays["to_ras"])
    if arrays["counts"].shape != geometry.window.shape or (arrays["first_bin"] != geometry.window.first_bin).any():
        raise InputError(f"{path}: its counts do not fit its grid; delete it, and the workflow makes it again")
    norm = {name.removeprefix("norm."): part for name, part in arrays.items() if name.startswith("norm.")}
    return Acquisition(
        geometry=geometry,
        counts=arrays["counts"].astype(np.float32),
        scale=description["scale"],
        norm=Norm(**norm, bq_s_per_count=description["bq_s_per_count"]),
        singles=arrays["singles"],
        mu=MuMap(Grid(**description["mu_grid"]), arrays["mu"]) if "mu" in arrays else None,
        scatter=Scatter(scanner, arrays["scatter"]) if "scatter" in arrays else None,
        facts=description["facts"],
    )
