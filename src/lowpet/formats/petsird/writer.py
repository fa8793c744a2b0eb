"""Writing a cylindrical scanner's events as PETSIRD."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from lowpet.acquisition.coincidences import DELAYED
from lowpet.acquisition.cylinder import Cylinder, CylinderScan, TimeBlock
from lowpet.corrections.calibration import efficiency_scale
from lowpet.corrections.nuclides import NUCLIDES
from lowpet.formats.petsird import VERSIONS
from lowpet.formats.petsird.decoder import BED, DEAD_TIME, TAGS
from lowpet.formats.petsird.exam import exam_of
from lowpet.formats.petsird.records import record_bytes
from lowpet.formats.petsird.scanner import PER_ML
from lowpet.formats.petsird.schema import parse_schema
from lowpet.formats.petsird.versions import preamble, schema_text
from lowpet.runtime.atomic import atomic
from lowpet.runtime.errors import InputError
from lowpet.scanner.crystal_pairs import NEVER
from lowpet.scanner.frame import Frame
from lowpet.scanner.orientation import POSITIONS, TO_EQUIPMENT, scanner_to_ras

_FOR_STIR = "0.8", "0.9"
_EVENTS = 0  # the case of a block of events, which has the same layout in all VERSIONS
_DEPTH_MM = 20.0  # of a crystal, whose centre is where lines of response end


@dataclass(frozen=True)
class _Numbering:
    """The order of the crystals in the file.

    STIR does not place crystals by their positions. It takes the modules, and the crystals in each, to go along the
    axis first and to be evenly spaced round the ring, and the x of the first crystal to be the radius. So its versions
    are written that way, with the gaps as crystals that count nothing. The others keep the Cylinder's order.
    """

    cylinder: Cylinder
    for_stir: bool

    @cached_property
    def places(self) -> np.ndarray:
        """(2, modules, crystals in one): the ring and the position of each."""
        if not self.for_stir:
            return self.cylinder.places
        scanner, length = self.cylinder.scanner, self.cylinder.module_rings
        block, low, round_, up = np.ix_(
            range(self.cylinder.blocks), range(0, scanner.rings, length), range(scanner.block), range(length)
        )
        places = np.stack(np.broadcast_arrays(low + up, block * scanner.block + round_))
        return places.reshape(2, block.size * low.size, -1)

    @cached_property
    def crystals(self) -> np.ndarray:
        """(modules, crystals in one): the Cylinder's number of each, or -1 for a gap."""
        return np.asarray(self.cylinder.crystal_at[*self.places])

    @cached_property
    def bins(self) -> np.ndarray:
        """The file's number of each of the Cylinder's crystals."""
        return np.argsort(self.crystals, axis=None)[np.count_nonzero(self.crystals < 0) :].astype(np.uint32)

    def by_bin(self, by_crystal: np.ndarray, at_gaps: float) -> np.ndarray:
        return np.where(self.crystals < 0, at_gaps, by_crystal[self.crystals]).ravel()


def _transform(turn: float, shift_mm: Iterable[float]) -> dict[str, Any]:
    """A turn about z, and then a shift."""
    cos, sin, (x, y, z) = np.cos(turn), np.sin(turn), shift_mm
    return {"matrix": np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z]])}


def _geometry(numbering: _Numbering) -> dict[str, Any]:
    scanner, (rings, positions) = numbering.cylinder.scanner, numbering.places
    per_position = 2 * np.pi / scanner.crystals
    size_mm = np.array([per_position * scanner.radius_mm, _DEPTH_MM, scanner.ring_pitch_mm])
    signs = [(x, *others) for x in (-1, 1) for others in ((-1, -1), (-1, 1), (1, 1), (1, -1))]
    turn = np.pi / 2 * numbering.for_stir  # takes position 0 from the top to the x axis; the modules turn it back
    centres_mm = np.column_stack([scanner.ring_xy_mm(positions[0]), scanner.ring_z_mm(rings[0])])
    centres_mm = centres_mm @ TO_EQUIPMENT[:3, :3] @ _transform(turn, (0, 0, 0))["matrix"][:, :3].T
    elements = {
        "object": {"shape": {"corners": [{"c": size_mm * each / 2} for each in signs]}},
        "transforms": list(map(_transform, per_position * positions[0] + turn, centres_mm, strict=True)),
    }
    turns = per_position * (positions[:, 0] - positions[0, 0]) - turn
    transforms = list(map(_transform, turns, np.outer(rings[:, 0], [0, 0, -scanner.ring_pitch_mm]), strict=True))
    return {"replicatedModules": [{"object": {"detectingElements": elements}, "transforms": transforms}]}


def _module_pairs(scan: CylinderScan, numbering: _Numbering) -> tuple[Any, np.ndarray]:
    """The symmetry group of each pair of modules, and the groups' tables. Up to 0.9 pairs are listed in both orders."""
    pairs, size = scan.detectors.pairs, scan.cylinder.places.shape[2]
    groups, tables = np.where(pairs.start == NEVER, -1, pairs.start // size**2), pairs.values.reshape(-1, size, size)
    if not numbering.for_stir:
        return [row[: n + 1] for n, row in enumerate(groups)], tables
    reverse = np.where(groups < 0, -1, groups + len(tables)).T
    groups = np.where(np.tri(len(groups), dtype=bool), groups, reverse)
    modules, elements = numbering.crystals[:, -1] // size, numbering.crystals[0].clip(min=0)
    tables = tables[:, elements[:, None], elements]
    return groups[np.ix_(modules, modules)], np.concatenate([tables, tables.transpose(0, 2, 1)])


def _efficiencies(scan: CylinderScan, numbering: _Numbering) -> dict[str, Any]:
    factor, description = 1.0, "relative only"
    if scan.detectors.bq_s_per_count and scan.tracer.branching:
        # The file names only the nuclide, so the factor takes up any other branching that the scanner assumed.
        usual = NUCLIDES[name].branching if (name := scan.tracer.radionuclide) in NUCLIDES else scan.tracer.branching
        factor, description = efficiency_scale(scan.detectors.bq_s_per_count) * scan.tracer.branching / usual, PER_ML
    groups, tables = _module_pairs(scan, numbering)
    return {
        "methodDescription": f"{'Components of the norm' if scan.normalised else 'Geometry alone'}, {description}",
        "calibrationFactor": factor,
        "detectionBinEfficiencies": [numbering.by_bin(scan.detectors.pairs.crystal, 0)],
        "modulePairSGIDLUT": [[groups]],
        "modulePairEfficienciesVectors": [[[{"values": table, "sgid": n} for n, table in enumerate(tables)]]],
    }


def _header(scan: CylinderScan, numbering: _Numbering) -> dict[str, Any]:
    """With the fields of every version."""
    scanner, (edges_mm, fwhm_mm) = scan.cylinder.scanner, scan.cylinder.window
    information = {
        "modelName": scanner.name,
        "scannerGeometry": _geometry(numbering),
        "collimatorType": "NONE",
        "tofBinEdges": [[{"edges": edges_mm}]],
        "tofResolution": [[fwhm_mm or float(np.ptp(edges_mm))]],
        "eventEnergyBinEdges": [{"edges": scanner.energy_window_kev}],
        "energyResolutionAt511": [scanner.energy_resolution],
        "promptEventPolicy": "other",
        "delayedEventPolicy": "other",
        "promptEventsAreStored": True,
        "delayedEventsAreStored": True,
        "detectionEfficiencies": _efficiencies(scan, numbering),
    }
    return {"scanner": information, "exam": exam_of(scan.tracer, scan.orientation)}


@njit(cache=True, _nrt=False)
def _put(out: np.ndarray, at: int, value: int) -> int:
    while value >= 0x80:
        out[at], at, value = value & 0x7F | 0x80, at + 1, value >> 7
    out[at] = value
    return at + 1


@njit(cache=True, nogil=True)
def _encode(rows: np.ndarray, start_ms: int, stop_ms: int, origin_ms: int, bins: int) -> np.ndarray:
    """One batch, with a block for each millisecond, timed from `origin_ms`. Rows are in the order of time."""
    out, begin = np.empty(15 * len(rows) + 32 * (stop_ms - start_ms + 1), np.uint8), 0
    at = _put(out, 0, stop_ms - start_ms)
    for now in range(start_ms, stop_ms):
        end, delayeds = begin, 0
        while end < len(rows) and rows[end, 3] <= now:
            end, delayeds = end + 1, delayeds + (rows[end, 2] == DELAYED)
        at = _put(out, _put(out, _put(out, _put(out, at, _EVENTS), now - origin_ms), now - origin_ms + 1), 0)
        for delayed in (False, True):
            at = _put(out, _put(out, _put(out, at, 1), 1), delayeds if delayed else end - begin - delayeds)
            for n in range(begin, end):
                if (rows[n, 2] == DELAYED) == delayed:
                    a, b, tof = np.int64(rows[n, 0]), np.int64(rows[n, 1]), bins // 2 if delayed else rows[n, 2] - 1
                    at = _put(out, _put(out, _put(out, at, max(a, b)), min(a, b)), tof if a >= b else bins - 1 - tof)
        at, begin = _put(out, _put(out, at, 0), 0), end
    return out[:at]


def write_petsird(scan: CylinderScan, stretches: Iterable[TimeBlock], path: Path, *, version: str = "0.12") -> None:
    """`version` is one of VERSIONS. STIR reads 0.9. The file's clock starts with the first stretch."""
    if version not in VERSIONS:
        raise InputError(f"PETSIRD cannot be written in version {version!r}; choose from {', '.join(VERSIONS)}")
    if scan.orientation not in POSITIONS:
        raise InputError(f"PETSIRD cannot hold the orientation {scan.orientation}; choose from {', '.join(POSITIONS)}")
    bed_mm = (TO_EQUIPMENT @ np.linalg.inv(scanner_to_ras(scan.orientation, scan.bed_mm)))[:3, 3]
    schema, numbering = parse_schema(schema_text(version)), _Numbering(scan.cylinder, version in _FOR_STIR)
    first = next(stretches := iter(stretches))
    origin_ms, tof_bins = first.frame.start_ms, len(scan.cylinder.window[0]) - 1
    if (injected_at_s := scan.tracer.injected_at_s) is not None:
        scan = replace(scan, tracer=replace(scan.tracer, injected_at_s=injected_at_s - origin_ms / 1000))

    def alone(kind: int, frame: Frame, **fields: Any) -> bytes:
        """A batch of one block."""
        block = {"timeInterval": {"start": frame.start_ms - origin_ms, "stop": frame.stop_ms - origin_ms}, **fields}
        return b"\1" + record_bytes(schema["timeBlocks"], (TAGS[kind], block))

    with atomic(path) as partial, partial.open("wb") as file:
        file.write(preamble(version) + record_bytes(schema["header"], _header(scan, numbering)))
        if scan.bed_mm:
            file.write(alone(BED, first.frame, transform=_transform(0, bed_mm)))
        for frame, rows, live in chain([first], stretches):
            if numbering.for_stir:
                rows = np.hstack([numbering.bins[rows[:, :2]], rows[:, 2:]])
            file.write(_encode(rows, frame.start_ms, frame.stop_ms, origin_ms, tof_bins).data)
            if live is not None:
                fractions = {"singlesAliveTimeFractions": [numbering.by_bin(live, 1)]}
                file.write(alone(DEAD_TIME, frame, aliveTimeFractions=fractions))
        file.write(b"\0")
