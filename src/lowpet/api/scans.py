"""A measured scan from its files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lowpet.acquisition.injection import injection
from lowpet.acquisition.listmode import Listmode
from lowpet.formats.listmode import reader_for
from lowpet.formats.mumap import read_mu_maps
from lowpet.formats.siemens.files import read_norm
from lowpet.runtime.errors import InputError, about
from lowpet.runtime.warnings import recording
from lowpet.scanner.orientation import parse_orientation
from lowpet.scanner.rings import MMR_VOXEL_MM
lazy from lowpet.recon.measured import MeasuredScan


def _path(name: object, what: str) -> Path:
    if not isinstance(name, str | Path):
        raise InputError(f"{what}: is of type {type(name).__name__}; give a file's name")
    return Path(name).expanduser()


def read_listmode(path: Path | str, *, orientation: str | None = None, **tracer: Any) -> Listmode:
    """In any format that has a reader. What is given here overrides the file's."""
    path = _path(path, "the listmode")
    listmode: Any = reader_for(path).read(path, orientation and parse_orientation(orientation))
    with about(path):
        return replace(listmode, tracer=injection(listmode, **tracer))


def open_scan(
    listmode: Path | str,
    norm: Path | str | None = None,
    mu: Path | str | Sequence[Path | str] | None = None,
    *,
    voxel_mm: float = MMR_VOXEL_MM,
    scatter: bool = True,
    trust_mu: bool = False,
    calibration_factor: float = 1.0,
    orientation: str | None = None,
    nuclide: str | None = None,
    dose_mbq: float | None = None,
    injected_s: float | None = None,
    weight_kg: float | None = None,
) -> MeasuredScan:
    """Read a scan's headers, norm and mu-maps, check them against its counts, and choose the grid.

    `listmode` is the mMR's, which takes a `norm`, or PETSIRD. `mu` is one mu-map or CT, or several that add
    up; `trust_mu` uses them as they lie, even if they do not fit. `voxel_mm` is the transaxial size, and
    `calibration_factor` multiplies the images. The last five replace what the file says; `injected_s` counts from the
    scan's start, so it is usually negative.
    """
    maps = mu if isinstance(mu, list | tuple) else [] if mu is None else [mu]
    with recording() as warnings:
        tracer = {"nuclide": nuclide, "dose_mbq": dose_mbq, "injected_s": injected_s, "weight_kg": weight_kg}
        events = read_listmode(listmode, orientation=orientation, **tracer)
        with about(listmode):
            to_ras = events.to_ras
        components = read_norm(_path(norm, "the norm")) if norm else None
        mu_maps = read_mu_maps([_path(path, "the mu-map") for path in maps], to_ras, _path(listmode, "the listmode"))
        with about(listmode):
            scan = MeasuredScan.prepare(
                events,
                components,
                mu_maps,
                voxel_mm=voxel_mm,
                scatter=scatter,
                calibration=calibration_factor,
                trust_mu=trust_mu,
            )
    return replace(scan, warnings=tuple(warnings))
