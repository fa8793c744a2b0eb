"""A PETSIRD header's scanner as Detectors."""

from dataclasses import replace
from typing import Any

import numpy as np

from lowpet.acquisition.coincidences import DELAYED
from lowpet.corrections.calibration import best_efficiency_scale, efficiency_scale
from lowpet.corrections.detectors import Detectors
from lowpet.formats.petsird.efficiencies import Layout, misfit, read_pairs
from lowpet.formats.petsird.records import entry
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import warn
from lowpet.scanner.crystal_pairs import NEVER, Pairs
from lowpet.scanner.events import TofBins
from lowpet.scanner.orientation import TO_EQUIPMENT
from lowpet.scanner.outline import cylinder_round

PER_ML = "for activity in Bq/mL"  # in the efficiencies' description, it settles their unit
_MOST_TYPES, _MOST_CRYSTALS, _MOST_TOF_SHAPES = 16, 1 << 20, 1 << 12
_PLAUSIBLE = 0.01, 5.0  # a pair's efficiency, as a share of what its crystals' size allows


def _edges(nested: Any, *indices: int) -> np.ndarray:
    return np.asarray((entry(nested, *indices) or {"edges": []})["edges"], float)


def _geometry(types: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The centre of each crystal in the file's frame, and the edges of a crystal of each type, shortest first."""
    sizes = [len(each["transforms"]) * len(each["object"]["detectingElements"]["transforms"]) for each in types]
    if not 0 < len(types) <= _MOST_TYPES or min(sizes) == 0 or sum(sizes) > _MOST_CRYSTALS:
        raise InputError(
            f"its scanner has {sum(sizes):,} crystals in {len(types)} types of module; each type needs some, and "
            f"the limits are {_MOST_CRYSTALS:,} and {_MOST_TYPES}"
        )
    centres_mm, edges_mm = [], []
    for each in types:
        elements = each["object"]["detectingElements"]
        corners_mm = np.array([corner["c"] for corner in elements["object"]["shape"]["corners"]], float)
        points_mm = corners_mm.mean(axis=0, keepdims=True)
        for transforms in (elements["transforms"], each["transforms"]):
            matrices = np.array([transform["matrix"] for transform in transforms], float)
            points_mm = (points_mm @ matrices[..., :3].transpose(0, 2, 1) + matrices[:, None, :, 3]).reshape(-1, 3)
        centres_mm.append(points_mm)
        edges_mm.append(np.sort(np.ptp(corners_mm, axis=0)))
    if not all((np.abs(part) < 1e5).all() for part in (*centres_mm, *edges_mm)):
        raise misfit("positions")
    return np.concatenate(centres_mm), np.array(edges_mm)


def _window(scanner: Any, a: int, b: int) -> tuple[np.ndarray, float]:
    """The edges of the time-of-flight bins and their FWHM, in mm. The format has them the same in both orders."""
    a, b = (a, b) if len(_edges(scanner["tofBinEdges"], a, b)) else (b, a)
    edges_mm, fwhm_mm = _edges(scanner["tofBinEdges"], a, b), float(entry(scanner["tofResolution"], a, b) or 0)
    if len(edges_mm) <= 2:
        return np.array([-1.0, 1.0]), 0.0
    if not ((np.diff(edges_mm) > 0).all() and (np.abs(edges_mm) < 1e5).all() and 0 < fwhm_mm < 1e5):
        raise misfit("time-of-flight bins or their resolution")
    return edges_mm, fwhm_mm


def _timing(scanner: Any, count: int) -> tuple[TofBins, np.ndarray]:
    """An event keeps the order of its crystals, and so the sign of its time of flight, in every version."""
    windows, rows, row = [], np.ones((count, count, 2), np.int64), 1
    for a, b in np.transpose(np.tril_indices(count)).tolist():
        own, reverse = _window(scanner, a, b), _window(scanner, b, a)
        rows[a, b] = rows[b, a] = row, len(own[0]) - 1
        windows.append(own)
        if not np.array_equal(own[0], reverse[0]):
            rows[b, a] = rows[a, b].sum(), len(reverse[0]) - 1
            windows.append(reverse)
        row = int(rows[b, a].sum())
    timing = TofBins.of(*windows)
    if row >= DELAYED or len(np.unique(timing.bins[:, 1:3].round(3), axis=0)) > _MOST_TOF_SHAPES:
        raise InputError(f"has {row - 1:,} time-of-flight bins; the limit is 65,000, of {_MOST_TOF_SHAPES} widths")
    return timing, rows


def _reach_mm(pairs: Pairs) -> float:
    """The greatest distance along z between crystals whose modules are in coincidence."""
    low, high = (each.reduceat(pairs.crystals_mm[:, 2], pairs.first[:-1]) for each in (np.minimum, np.maximum))
    linked = np.tril(pairs.start != NEVER)
    return float(np.max(np.maximum(high[:, None] - low, high - low[:, None]), where=linked, initial=0))


def _calibrated(detectors: Detectors, stored: Any, face_mm2: float) -> Detectors:
    """The format does not say whether activity is for each mL or each cubic mm, but the crystals' size tells.

    Version 0.7 has no calibration.
    """
    lines = next(detectors.lines(stride=detectors.stride(1e5)))[0]
    efficiencies, factor = detectors.efficiencies(lines), stored.get("calibrationFactor", 0.0)
    if not efficiencies.any():
        raise InputError("by its header no pair of crystals can count anything in the field of view")
    best = best_efficiency_scale(face_mm2, detectors.scanner.radius_mm)
    share = factor * float(np.median(efficiencies[efficiencies > 0])) / max(best, 1e-30)
    for unit in (1.0, 1e-3):
        if _PLAUSIBLE[0] < share * unit < _PLAUSIBLE[1] or (
            0 < factor < np.inf and PER_ML in stored.get("methodDescription", "")
        ):
            return replace(detectors, bq_s_per_count=efficiency_scale(factor * unit))
    if factor not in (0, 1):
        warn(f"the calibration factor, {factor:g}, is impossible for crystals of this size, and is not used")
    # Keeps the expected counts within float32, whatever the efficiencies' scale.
    crystal = detectors.pairs.crystal / np.float32(np.sqrt(np.median(efficiencies[efficiencies > 0])))
    return replace(detectors, pairs=detectors.pairs._replace(crystal=crystal))


def read_scanner(scanner: Any) -> tuple[Detectors, Layout, np.ndarray]:
    """Also gives the transform from the scanner frame, which is centred on the crystals, to the file's."""
    types = scanner["scannerGeometry"]["replicatedModules"]
    file_mm, edges_mm = _geometry(types)
    to_file = TO_EQUIPMENT.copy()
    to_file[:3, 3] = ((file_mm.min(axis=0) + file_mm.max(axis=0)) / 2).round(2)
    crystals_mm = ((file_mm - to_file[:3, 3]) @ to_file[:3, :3]).astype(np.float32)

    modules = np.array([len(each["transforms"]) for each in types])
    sizes = np.array([len(each["object"]["detectingElements"]["transforms"]) for each in types])
    kev = [_edges(scanner["eventEnergyBinEdges"], kind) for kind in range(len(types))]
    energies, crystals = np.array([max(len(edges) - 1, 1) for edges in kev]), modules * sizes
    if (crystals * energies).sum() > 64 * _MOST_CRYSTALS:
        raise misfit("energy bins")
    timing, windows = _timing(scanner, len(types))
    module = np.arange(modules.sum(), dtype=np.int32).repeat(sizes.repeat(modules))
    layout = Layout(
        np.stack([crystals.cumsum() - crystals, crystals * energies, energies], 1), windows, modules, module
    )

    pairs, main = read_pairs(scanner["detectionEfficiencies"], layout, crystals_mm), int(crystals.argmax())
    name = " ".join("".join(filter(str.isprintable, scanner["modelName"][:64])).split()) or "unnamed scanner"
    outline = cylinder_round(name, crystals_mm, float(edges_mm[main, 0]), _reach_mm(pairs))
    if len(kev[main]) > 1 and 0 <= kev[main][0] < 511 < kev[main][-1] < 1e4:
        outline = replace(outline, energy_window_kev=(float(kev[main][0]), float(kev[main][-1])))
    if 0.01 < (resolution := float(entry(scanner["energyResolutionAt511"], main) or 0)) < 1:
        outline = replace(outline, energy_resolution=round(resolution, 6))
    detectors = Detectors(outline, pairs, timing, None)
    return _calibrated(detectors, scanner["detectionEfficiencies"], float(edges_mm[main, :2].prod())), layout, to_file
