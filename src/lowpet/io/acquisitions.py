"""An Acquisition on disk: safetensors with a JSON description, compressed with Zstandard."""

import json
from compression import zstd
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from lowpet.acquisition.data import Acquisition, Sinograms
from lowpet.acquisition.event_list import EventList
from lowpet.corrections.attenuation import MuMap
from lowpet.corrections.detectors import Detectors
from lowpet.corrections.norm import Norm
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.runtime.atomic import atomic
from lowpet.runtime.cache import cached_array
from lowpet.runtime.errors import InputError
from lowpet.scanner.crystal_pairs import Pairs
from lowpet.scanner.events import Events, TofBins
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.grid import Grid
from lowpet.scanner.rings import Scanner

ACQUISITION_FORMAT = 2  # format 1 had only sinograms, and scanners with gaps
_COMPRESSION: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}
_EVENT_COLUMNS = "first", "second", "timing"


def _compact(values: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them exactly."""
    small = values.astype(np.min_scalar_type(int(values.max(initial=0))))
    return small if np.array_equal(small, values) else values


def write_acquisition(acquisition: Acquisition, path: Path) -> None:
    geometry, scatter = acquisition.geometry, acquisition.scatter
    description = {
        "format": ACQUISITION_FORMAT,
        "scanner": asdict(geometry.scanner),
        "grid": asdict(geometry.grid),
        "mu_grid": acquisition.mu and asdict(acquisition.mu.grid),
        "scale": acquisition.scale,
        "bq_s_per_count": acquisition.norm.bq_s_per_count,
        "facts": acquisition.facts,
    }
    arrays = {
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
        "counts": _compact(acquisition.counts),
        "first_bin": geometry.window.first_bin,
        "to_ras": geometry.to_ras,
        "singles": acquisition.singles,
        "mu": acquisition.mu and acquisition.mu.per_cm,
        "scatter": scatter and scatter.nodes,
        "scatter_profiles": scatter and scatter.profiles,
    }
    if isinstance(acquisition, EventList):
        arrays |= dict(zip(_EVENT_COLUMNS, map(_compact, acquisition.events.columns), strict=True))
        norm = acquisition.norm.pairs._asdict() | {"bins": acquisition.norm.timing.bins}
    else:
        norm = {name: part for name, part in vars(acquisition.norm).items() if isinstance(part, np.ndarray)}
    arrays |= {f"norm.{name}": part for name, part in norm.items()}
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None})
    with atomic(path) as partial:
        partial.write_bytes(zstd.compress(content, options=_COMPRESSION))


def read_acquisition(path: Path) -> Acquisition:
    try:
        arrays = load(zstd.decompress(path.read_bytes()))
        description = json.loads(arrays["description"].tobytes())
    except zstd.ZstdError, SafetensorError, KeyError:
        raise InputError(
            f"{path}: not a whole lowpet acquisition; delete it, and the workflow makes it again"
        ) from None
    if description["format"] not in (1, ACQUISITION_FORMAT):
        raise InputError(f"{path}: has format {description['format']}, not {ACQUISITION_FORMAT}; upgrade lowpet")
    fields = description["scanner"]
    scanner = Scanner(**fields | {"energy_window_kev": tuple(fields["energy_window_kev"])})
    geometry = Geometry(scanner, Grid(**description["grid"]), arrays["to_ras"])
    shape = (len(arrays["first"]), 1, 1) if "first" in arrays else geometry.window.shape
    if arrays["counts"].shape != shape or (arrays["first_bin"] != geometry.window.first_bin).any():
        raise InputError(f"{path}: its counts do not fit its grid; delete it, and the workflow makes it again")
    norm = {name.removeprefix("norm."): part for name, part in arrays.items() if name.startswith("norm.")}
    common: dict[str, Any] = {
        "geometry": geometry,
        "counts": arrays["counts"].astype(np.float32),
        "scale": description["scale"],
        "singles": arrays["singles"],
        "mu": MuMap(Grid(**description["mu_grid"]), arrays["mu"]) if "mu" in arrays else None,
        "scatter": Scatter(scanner, arrays["scatter"], arrays.get("scatter_profiles")) if "scatter" in arrays else None,
        "facts": description["facts"],
    }
    if "first" not in arrays:
        return Sinograms(norm=Norm(**norm, bq_s_per_count=description["bq_s_per_count"]), **common)
    timing, events = TofBins(norm.pop("bins")), Events.of(*(arrays[name] for name in _EVENT_COLUMNS))
    detectors = Detectors(scanner, Pairs(**norm), timing, description["bq_s_per_count"])
    return EventList(norm=detectors, events=events, store=cached_array, **common)
