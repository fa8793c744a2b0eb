"""A PETSIRD header's scanner as Detectors."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowpet.acquisition.coincidences import DELAYED
from lowpet.corrections.calibration import best_efficiency_scale, efficiency_scale
from lowpet.corrections.detectors import Detectors
from lowpet.runtime.errors import InputError
from lowpet.scanner.crystal_pairs import GEOMETRIC, NEVER, Pairs
from lowpet.scanner.events import Timing
from lowpet.scanner.orientation import TO_EQUIPMENT
from lowpet.scanner.outline import cylinder_round

log = logging.getLogger(__name__)

PER_ML = "for activity in Bq/mL"  # in the efficiencies' description, it settles their unit
_MOST_TYPES, _MOST_MODULES, _MOST_CRYSTALS, _MOST_TOF_SHAPES = 16, 1 << 13, 1 << 20, 1 << 12
_PLAUSIBLE = 0.01, 5.0  # a pair's efficiency, as a share of what its crystals' size allows


@dataclass(frozen=True, eq=False)
class Layout:
    """How the file numbers things."""

    types: np.ndarray  # for each type of module: its first crystal, its detection bins and its energy bins
    windows: np.ndarray  # for each pair of types: its first row of the Timing, and its time-of-flight bins
    modules: np.ndarray  # how many of each type
    module: np.ndarray  # of each crystal

    @property
    def sizes(self) -> np.ndarray:
        """The crystals in one module of each type."""
        return np.asarray(self.types[:, 1] // self.types[:, 2] // self.modules)


def _damaged(part: str) -> InputError:
    return InputError(f"its header's {part} do not fit its scanner, or are not valid numbers")


def _entry(nested: Any, *indices: Any) -> Any:
    """None if the lists are too short for it: that is how the format leaves a part out."""
    for index in indices:
        nested = nested[index] if nested is not None and index < len(nested) else None
    return nested


def _geometry(types: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The centre of each crystal in the file's frame, and the edges of a crystal of each type, shortest first."""
    sizes = [len(each.transforms) * len(each.object.detecting_elements.transforms) for each in types]
    if not 0 < len(types) <= _MOST_TYPES or min(sizes) == 0 or sum(sizes) > _MOST_CRYSTALS:
        raise InputError(
            f"its scanner has {sum(sizes):,} crystals in {len(types)} types of module; each type needs some, and "
            f"the limits are {_MOST_CRYSTALS:,} and {_MOST_TYPES}"
        )
    centres_mm, edges_mm = [], []
    for each in types:
        elements = each.object.detecting_elements
        corners_mm = np.array([corner.c for corner in elements.object.shape.corners], float)
        points_mm = corners_mm.mean(axis=0, keepdims=True)
        for transforms in (elements.transforms, each.transforms):
            matrices = np.array([transform.matrix for transform in transforms], float)
            points_mm = (points_mm @ matrices[..., :3].transpose(0, 2, 1) + matrices[:, None, :, 3]).reshape(-1, 3)
        centres_mm.append(points_mm)
        edges_mm.append(np.sort(np.ptp(corners_mm, axis=0)))
    if not all((np.abs(part) < 1e5).all() for part in (*centres_mm, *edges_mm)):
        raise _damaged("positions")
    return np.concatenate(centres_mm), np.array(edges_mm)


def _timing(scanner: Any, count: int) -> tuple[Timing, np.ndarray]:
    windows, rows, row = [], np.ones((count, count, 2), np.int64), 1
    for a, b in zip(*np.tril_indices(count), strict=True):
        edges_mm = getattr(_entry(scanner.tof_bin_edges, a, b), "edges", np.empty(0)).astype(float)
        fwhm_mm = float(_entry(scanner.tof_resolution, a, b) or 0)
        if len(edges_mm) <= 2:
            edges_mm, fwhm_mm = np.array([-1.0, 1.0]), 0.0
        elif not ((np.diff(edges_mm) > 0).all() and (np.abs(edges_mm) < 1e5).all() and 0 < fwhm_mm < 1e5):
            raise _damaged("time-of-flight bins or their resolution")
        windows.append((edges_mm, fwhm_mm))
        rows[a, b], row = (row, len(edges_mm) - 1), row + len(edges_mm) - 1
    timing = Timing.of(*windows)
    if row >= DELAYED or len(np.unique(timing.bins[:, 1:3].round(3), axis=0)) > _MOST_TOF_SHAPES:
        raise InputError(f"has {row - 1:,} time-of-flight bins; the limit is 65,000, of {_MOST_TOF_SHAPES} widths")
    return timing, rows


def _pairs(stored: Any, layout: Layout, crystals_mm: np.ndarray) -> Pairs:
    """The energy bins of a crystal are summed. In the tables they are weighted by their mean share over the modules."""
    crystal, shares = [], []
    for kind, (_, bins, energies) in enumerate(layout.types):
        values = _entry(stored.detection_bin_efficiencies, kind)
        values = np.ones(bins, np.float32) if values is None or len(values) == 0 else values
        if len(values) != bins or not (np.isfinite(values) & (values >= 0)).all():
            raise _damaged("efficiencies")
        crystal.append(values.reshape(-1, energies).sum(axis=1))
        by_place = values.reshape(layout.modules[kind], -1, energies).sum(axis=0) + np.float32(1e-30)
        shares.append(by_place / by_place.sum(axis=1, keepdims=True))
    common = crystals_mm, np.concatenate(crystal).astype(np.float32)
    if not any(len(lut) for row in stored.module_pair_sgidlut for lut in row):
        whole = np.zeros(len(crystals_mm), np.int32), np.array([0, len(crystals_mm)], np.int32)
        return Pairs(*common, *whole, np.full((1, 1), GEOMETRIC, np.int32), np.empty(0, np.float32))

    firsts, tables, filled = np.append(0, layout.modules.cumsum()), [np.empty(0, np.float32)], 0
    start = np.full((firsts[-1],) * 2, NEVER, np.int32)
    for a, b in zip(*np.tril_indices(len(layout.types)), strict=True):
        part, starts = start[firsts[a] : firsts[a + 1], firsts[b] : firsts[b + 1]], []
        for group in _entry(stored.module_pair_efficiencies_vectors, a, b) or []:
            starts.append(filled if group.values.size else GEOMETRIC)
            if group.values.size:
                if group.values.shape != (shares[a].size, shares[b].size):
                    raise _damaged("module-pair efficiencies")
                table = group.values.reshape(*shares[a].shape, *shares[b].shape)
                single = table.shape[1] == table.shape[3] == 1
                tables.append((table if single else np.einsum("iajb,ia,jb->ij", table, shares[a], shares[b])).ravel())
                filled += tables[-1].size
        part[:], lut = GEOMETRIC, _entry(stored.module_pair_sgidlut, a, b) or []
        if len(lut) not in (0, len(part)):
            raise _damaged("symmetry groups")
        for number, row in enumerate(lut):
            length = number + 1 if a == b else part.shape[1]
            groups = np.array(row[:length], float)
            if len(groups) != length or (starts and groups.max() >= len(starts)):
                raise _damaged("symmetry groups")
            part[number, :length] = np.take(
                [NEVER, *(starts or [GEOMETRIC])], groups.clip(-1, len(starts)).astype(int) + 1, mode="clip"
            )
    values = np.concatenate(tables)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise _damaged("module-pair efficiencies")
    first = np.append(0, np.bincount(layout.module).cumsum()).astype(np.int32)
    return Pairs(*common, layout.module, first, start, values)


def _reach_mm(pairs: Pairs) -> float:
    """The greatest distance along z between crystals whose modules are in coincidence."""
    low, high = (each.reduceat(pairs.crystals_mm[:, 2], pairs.first[:-1]) for each in (np.minimum, np.maximum))
    linked = np.tril(pairs.start != NEVER)
    return float(np.max(np.maximum(high[:, None] - low, high - low[:, None]), where=linked, initial=0))


def _calibrated(detectors: Detectors, stored: Any, face_mm2: float) -> Detectors:
    """The format does not say whether activity is for each mL or each cubic mm, but the crystals' size tells."""
    lines = next(detectors.lines(stride=detectors.stride(1e5)))[0]
    efficiencies, factor = detectors.efficiencies(lines), float(stored.calibration_factor)
    if not efficiencies.any():
        raise InputError("by its header no pair of crystals can count anything in the field of view")
    best = best_efficiency_scale(face_mm2, detectors.scanner.radius_mm)
    share = factor * float(np.median(efficiencies[efficiencies > 0])) / max(best, 1e-30)
    for unit in (1.0, 1e-3):
        if _PLAUSIBLE[0] < share * unit < _PLAUSIBLE[1] or (
            0 < factor < np.inf and PER_ML in stored.method_description
        ):
            return replace(detectors, bq_s_per_count=efficiency_scale(factor * unit))
    if factor not in (0, 1):
        log.warning("the calibration factor, %g, is impossible for crystals of this size, and is not used", factor)
    # Keeps the expected counts within float32, whatever the efficiencies' scale.
    crystal = detectors.pairs.crystal / np.float32(np.sqrt(np.median(efficiencies[efficiencies > 0])))
    return replace(detectors, pairs=detectors.pairs._replace(crystal=crystal))


def read_scanner(scanner: Any) -> tuple[Detectors, Layout, np.ndarray]:
    """Also gives the transform from the scanner frame, which is centred on the crystals, to the file's."""
    types = scanner.scanner_geometry.replicated_modules
    file_mm, edges_mm = _geometry(types)
    to_file = TO_EQUIPMENT.copy()
    to_file[:3, 3] = ((file_mm.min(axis=0) + file_mm.max(axis=0)) / 2).round(2)
    crystals_mm = ((file_mm - to_file[:3, 3]) @ to_file[:3, :3]).astype(np.float32)

    modules = np.array([len(each.transforms) for each in types])
    if modules.sum() > _MOST_MODULES and any(map(len, scanner.detection_efficiencies.module_pair_sgidlut)):
        raise InputError(f"its scanner has {modules.sum():,} modules, and the limit is {_MOST_MODULES:,}")
    sizes = np.array([len(each.object.detecting_elements.transforms) for each in types])
    kev = [getattr(_entry(scanner.event_energy_bin_edges, kind), "edges", []) for kind in range(len(types))]
    energies, crystals = np.array([max(len(edges) - 1, 1) for edges in kev]), modules * sizes
    if (crystals * energies).sum() > 64 * _MOST_CRYSTALS:
        raise _damaged("energy bins")
    timing, windows = _timing(scanner, len(types))
    module = np.arange(modules.sum(), dtype=np.int32).repeat(sizes.repeat(modules))
    layout = Layout(
        np.stack([crystals.cumsum() - crystals, crystals * energies, energies], 1), windows, modules, module
    )

    pairs, main = _pairs(scanner.detection_efficiencies, layout, crystals_mm), int(crystals.argmax())
    name = " ".join("".join(filter(str.isprintable, scanner.model_name[:64])).split()) or "unnamed scanner"
    outline = cylinder_round(name, crystals_mm, float(edges_mm[main, 0]), _reach_mm(pairs))
    if len(kev[main]) > 1 and 0 <= kev[main][0] < 511 < kev[main][-1] < 1e4:
        outline = replace(outline, energy_window_kev=(float(kev[main][0]), float(kev[main][-1])))
    if 0.01 < (resolution := float(_entry(scanner.energy_resolution_at_511, main) or 0)) < 1:
        outline = replace(outline, energy_resolution=round(resolution, 6))
    detectors = Detectors(outline, pairs, timing, None)
    return _calibrated(detectors, scanner.detection_efficiencies, float(edges_mm[main, :2].prod())), layout, to_file
