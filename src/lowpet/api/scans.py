"""A measured scan from its files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lowpet.acquisition.injection import injection
from lowpet.acquisition.listmode import Listmode
from lowpet.formats.mumap import read_mu_map
from lowpet.formats.petsird import is_petsird
from lowpet.formats.siemens.files import read_norm, read_petlink
from lowpet.runtime.errors import about
from lowpet.scanner.orientation import parse_orientation
lazy from lowpet.formats.petsird.reader import read_petsird
lazy from lowpet.recon.measured import MeasuredScan

Name = Path | str


def read_listmode(path: Path, *, orientation: str | None = None, **tracer: Any) -> Listmode:
    """PETSIRD or the mMR's own. What is given here overrides the file's."""
    orientation = orientation and parse_orientation(orientation)
    listmode = (read_petsird if is_petsird(path) else read_petlink)(path, orientation=orientation)
    with about(path):
        return replace(listmode, tracer=injection(listmode, **tracer))


def open_scan(
    listmode: Name,
    norm: Name | None = None,
    mu: Sequence[Name] = (),
    *,
    weight_kg: float | None = None,
    orientation: str | None = None,
    **settings: Any,
) -> MeasuredScan:
    """Read the headers, the norm and the mu-maps, and find the object. `settings` go to `MeasuredScan.prepare`."""
    events = read_listmode(Path(listmode), weight_kg=weight_kg, orientation=orientation)
    with about(listmode):
        to_ras = events.to_ras
    components, mu_maps = read_norm(Path(norm)) if norm else None, [read_mu_map(Path(path), to_ras) for path in mu]
    with about(listmode):
        return MeasuredScan.prepare(events, components, mu_maps, **settings)
