"""Writing a cylindrical scanner's events as PETSIRD."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import petsird
from numba import njit
from petsird import binary

from lowpet.acquisition.coincidences import DELAYED
from lowpet.acquisition.cylinder import Cylinder, CylinderScan, Stretch
from lowpet.corrections.calibration import efficiency_scale
from lowpet.corrections.nuclides import NUCLIDES
from lowpet.formats.petsird.decoder import BED, DEAD_TIME, EVENTS
from lowpet.formats.petsird.exam import exam_of
from lowpet.formats.petsird.records import preamble, record_bytes
from lowpet.formats.petsird.scanner import PER_ML
from lowpet.runtime.atomic import atomic
from lowpet.runtime.errors import InputError
from lowpet.scanner.crystal_pairs import NEVER
from lowpet.scanner.orientation import POSITIONS, TO_EQUIPMENT, scanner_to_ras

_DEPTH_MM = 20.0  # of a crystal, whose centre is where lines of response end


def _transform(turn: float, shift_mm: Iterable[float]) -> Any:
    """A turn about z, and then a shift."""
    cos, sin, (x, y, z) = np.cos(turn), np.sin(turn), shift_mm
    return petsird.RigidTransformation(matrix=np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z]], np.float32))


def _geometry(cylinder: Cylinder) -> Any:
    scanner, (rings, positions) = cylinder.scanner, cylinder.places
    per_position = 2 * np.pi / scanner.crystals
    size_mm = np.array([per_position * scanner.radius_mm, _DEPTH_MM, scanner.ring_pitch_mm])
    signs = [(x, *others) for x in (-1, 1) for others in ((-1, -1), (-1, 1), (1, 1), (1, -1))]
    box = petsird.BoxShape(corners=[petsird.Coordinate(c=(size_mm * each / 2).astype(np.float32)) for each in signs])
    centres_mm = cylinder.crystals_mm[: rings.shape[1]] @ TO_EQUIPMENT[:3, :3]
    elements = petsird.ReplicatedBoxSolidVolume(
        object=petsird.BoxSolidVolume(shape=box),
        transforms=list(map(_transform, per_position * positions[0], centres_mm, strict=True)),
    )
    shifts_mm = np.outer(rings[:, 0], [0, 0, -scanner.ring_pitch_mm])
    modules = petsird.ReplicatedDetectorModule(
        object=petsird.DetectorModule(detecting_elements=elements),
        transforms=list(map(_transform, per_position * (positions[:, 0] - positions[0, 0]), shifts_mm, strict=True)),
    )
    return petsird.ScannerGeometry(replicated_modules=[modules])


def _efficiencies(scan: CylinderScan) -> Any:
    pairs, size = scan.detectors.pairs, scan.cylinder.places.shape[2]
    groups = np.where(pairs.start == NEVER, -1, pairs.start // size**2)
    tables = pairs.values.reshape(-1, size, size)
    factor, description = 1.0, "relative only"
    if scan.detectors.bq_s_per_count and scan.tracer.branching:
        # The file names only the nuclide, so the factor takes up any other branching that the scanner assumed.
        usual = NUCLIDES[name].branching if (name := scan.tracer.radionuclide) in NUCLIDES else scan.tracer.branching
        factor, description = efficiency_scale(scan.detectors.bq_s_per_count) * scan.tracer.branching / usual, PER_ML
    return petsird.DetectionEfficiencies(
        method_description=f"{'Components of the norm' if scan.normalised else 'Geometry alone'}, {description}",
        calibration_factor=factor,
        detection_bin_efficiencies=[pairs.crystal],
        module_pair_sgidlut=[[[row[: n + 1].tolist() for n, row in enumerate(groups)]]],
        module_pair_efficiencies_vectors=[
            [[petsird.ModulePairEfficiencies(values=table, sgid=n) for n, table in enumerate(tables)]]
        ],
    )


def _header(scan: CylinderScan) -> Any:
    scanner, (edges_mm, fwhm_mm) = scan.cylinder.scanner, scan.cylinder.window
    information = petsird.ScannerInformation(
        model_name=scanner.name,
        scanner_geometry=_geometry(scan.cylinder),
        collimator_type="NONE",
        tof_bin_edges=[[petsird.BinEdges(edges=edges_mm.astype(np.float32))]],
        tof_resolution=[[fwhm_mm or float(np.ptp(edges_mm))]],
        event_energy_bin_edges=[petsird.BinEdges(edges=np.array(scanner.energy_window_kev, np.float32))],
        energy_resolution_at_511=[scanner.energy_resolution],
        prompt_event_policy=petsird.CoincidencePolicy.OTHER,
        delayed_event_policy=petsird.CoincidencePolicy.OTHER,
        detection_efficiencies=_efficiencies(scan),
    )
    return petsird.Header(scanner=information, exam=exam_of(scan.tracer, scan.orientation))


@njit(cache=True, _nrt=False)
def _put(out: np.ndarray, at: int, value: int) -> int:
    while value >= 0x80:
        out[at], at, value = value & 0x7F | 0x80, at + 1, value >> 7
    out[at] = value
    return at + 1


@njit(cache=True, nogil=True)
def _encode(rows: np.ndarray, start_ms: int, stop_ms: int, bins: int) -> np.ndarray:
    """One batch, with a block for each millisecond. Rows are in the order of time."""
    out, begin = np.empty(15 * len(rows) + 32 * (stop_ms - start_ms + 1), np.uint8), 0
    at = _put(out, 0, stop_ms - start_ms)
    for now in range(start_ms, stop_ms):
        end, delayeds = begin, 0
        while end < len(rows) and rows[end, 3] <= now:
            end, delayeds = end + 1, delayeds + (rows[end, 2] == DELAYED)
        at = _put(out, _put(out, _put(out, _put(out, at, EVENTS), now), now + 1), 0)
        for delayed in (False, True):
            at = _put(out, _put(out, _put(out, at, 1), 1), delayeds if delayed else end - begin - delayeds)
            for n in range(begin, end):
                if (rows[n, 2] == DELAYED) == delayed:
                    a, b, tof = np.int64(rows[n, 0]), np.int64(rows[n, 1]), bins // 2 if delayed else rows[n, 2] - 1
                    at = _put(out, _put(out, _put(out, at, max(a, b)), min(a, b)), tof if a >= b else bins - 1 - tof)
        at, begin = _put(out, _put(out, at, 0), 0), end
    return out[:at]


def _alone(kind: int, serializer: Any, block: Any) -> bytes:
    return bytes([1, kind]) + record_bytes(serializer, block)


def write_petsird(scan: CylinderScan, stretches: Iterable[Stretch], path: Path) -> None:
    if scan.orientation not in POSITIONS:
        raise InputError(f"PETSIRD cannot hold the orientation {scan.orientation}; choose from {', '.join(POSITIONS)}")
    bed_mm = (TO_EQUIPMENT @ np.linalg.inv(scanner_to_ras(scan.orientation, scan.bed_mm)))[:3, 3]
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(preamble() + record_bytes(binary.HeaderSerializer(), _header(scan)))
        for number, (frame, rows, live) in enumerate(stretches):
            interval = petsird.TimeInterval(start=frame.start_ms, stop=frame.stop_ms)
            if number == 0 and scan.bed_mm:
                bed = petsird.BedMovementTimeBlock(time_interval=interval, transform=_transform(0, bed_mm))
                file.write(_alone(BED, binary.BedMovementTimeBlockSerializer(), bed))
            file.write(_encode(rows, frame.start_ms, frame.stop_ms, len(scan.cylinder.window[0]) - 1).data)
            if live is not None:
                fractions = petsird.AliveTimeFractions(singles_alive_time_fractions=[live.astype(np.float32)])
                dead_time = petsird.DeadTimeTimeBlock(time_interval=interval, alive_time_fractions=fractions)
                file.write(_alone(DEAD_TIME, binary.DeadTimeTimeBlockSerializer(), dead_time))
        file.write(b"\0")
