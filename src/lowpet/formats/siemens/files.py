"""Siemens Biograph mMR listmode and norm files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lowpet.corrections.norm import Norm
from lowpet.corrections.nuclides import nuclide_name
from lowpet.corrections.tracer import Tracer
from lowpet.formats.interfile import Header
from lowpet.formats.siemens.petlink import Petlink, from_first_tag
from lowpet.formats.siemens.wrappers import RawFile, open_raw
from lowpet.runtime.errors import InputError, about
from lowpet.runtime.warnings import warn
from lowpet.scanner.rings import MMR

_ONLY_MMR = "of raw formats only the Biograph mMR's is read; convert other scanners' data to PETSIRD"
_LISTMODE_VALUES = {
    "LM event and tag words format (bits)": 32,
    "axial compression": 1,
    "maximum ring difference": MMR.max_ring_difference,
    "number of projections": MMR.radial_bins,
    "number of views": MMR.views,
    "number of TOF time bins": 1,
}
_NORM_SHAPES = [
    (MMR.slices, MMR.radial_bins),
    (MMR.radial_bins, MMR.block),
    (MMR.rings, MMR.crystals),
    (MMR.planes,),
    (MMR.rings,),
    (MMR.rings,),
    (MMR.block,),
    (MMR.planes,),
]


@dataclass(frozen=True)
class _FileWords:
    """Read on demand. A memory map would leave every page it touched resident."""

    raw: RawFile

    def __len__(self) -> int:
        return self.raw.size // 4

    def __getitem__(self, part: slice, /) -> np.ndarray:
        words = range(len(self))[part]
        return np.fromfile(self.raw.data, "<u4", len(words), offset=self.raw.offset + 4 * words.start)


def _open(path: Path, kind: str, name_space: str) -> RawFile:
    raw = open_raw(path)
    found = raw.header.text("SMS-MI header name space")
    if (found or "").lower().split() != name_space.lower().split():
        raise raw.header.error("SMS-MI header name space", f"is {found!r}, not {name_space!r}; give the {kind} file")
    raw.header.expect("originating system", 2008, _ONLY_MMR)
    raw.header.expect("number of rings", MMR.rings, _ONLY_MMR)
    return raw


def _tracer(header: Header, weight_kg: float | None) -> Tracer:
    if (branching := header.positive("isotope branching factor")) is not None and branching > 1:
        raise header.error("isotope branching factor", f"is {branching:g}; it must be a fraction, at most 1")
    # A header without a dose has a made-up injection time too.
    stated_bq, injected_at_s = header.positive("tracer activity at time of injection (Bq)"), None
    if stated_bq and (injection := header.moment("tracer injection")) and (start := header.moment("study")):
        injected_at_s = (injection - start).total_seconds()
    return Tracer(
        radionuclide=nuclide_name(header.text("isotope name") or ""),
        half_life_s=header.positive("isotope gamma halflife (sec)"),
        branching=branching,
        injected_bq=stated_bq,
        injected_at_s=injected_at_s,
        weight_kg=weight_kg,
    )


def read_petlink(path: Path, *, orientation: str | None = None) -> Petlink:
    """Check the header and open the data for streaming. An orientation given here overrides the file's."""
    raw = _open(path, "listmode", "PETLINK bin address")
    header = raw.header
    for key, wanted in _LISTMODE_VALUES.items():
        header.expect(key, wanted, f"{_ONLY_MMR}, with 32-bit span-1 listmode")
    low, high = (header.positive(f"energy window {end} level (keV) [1]") for end in ("lower", "upper"))
    if low and high and not low < 511 < high:
        raise header.error("energy window lower level (keV) [1]", f"gives {low:g}-{high:g} keV, without 511")
    listmode = Petlink(
        scanner=replace(MMR, energy_window_kev=(low, high)) if low and high else MMR,
        words=from_first_tag(_FileWords(raw)),
        orientation=orientation or (header.text("patient orientation") or "").upper() or None,
        bed_mm=header.number("start horizontal bed position (mm)") or 0.0,
        tracer=_tracer(header, raw.weight_kg),
        singles_scale=header.positive("singles scale factor") or 8.0,
    )
    with about(raw.data):
        duration_s = listmode.frame().duration_s
    stated = header.positive("total listmode word counts")
    if raw.size % 4 or stated not in (None, len(listmode.words)):
        expected = "ends in part of a word" if raw.size % 4 else f"should have {stated:,.0f} by its header"
        warn(f"the listmode data have {len(listmode.words):,} words and {expected}; using the {duration_s:g} s present")
    return listmode


def read_norm(path: Path) -> Norm:
    raw = _open(path, "norm", "normalization header")
    sizes = [int(np.prod(shape)) for shape in _NORM_SHAPES]
    if raw.size != 4 * sum(sizes):
        raise InputError(
            f"{raw.data}: has {raw.size:,} bytes of norm, not {4 * sum(sizes):,}; it is cut off or not the mMR's"
        )
    values = np.split(np.fromfile(raw.data, "<f4", sum(sizes), offset=raw.offset), np.cumsum(sizes)[:-1])
    parts = [part.reshape(shape) for part, shape in zip(values, _NORM_SHAPES, strict=True)]
    geometric, interference, stored, axial, paralysing, non_paralysing = parts[:6]
    usable = all(part.min() >= 0 and part.max() > 0 for part in parts[:4]) and axial.min() > 0
    if not (all(np.isfinite(part).all() for part in parts[:6]) and usable):
        raise InputError(f"{raw.data}: holds efficiencies that are negative, all zero or not numbers; it is damaged")
    # The file numbers the crystals from the one after a gap, and holds values near 1 for the gaps.
    crystal = np.roll(stored, 1, axis=1) * MMR.is_crystal
    factor = raw.header.positive("scanner quantification factor (Bq*s/ECAT counts)")
    return Norm(crystal, geometric, interference, axial, paralysing, non_paralysing, factor)
