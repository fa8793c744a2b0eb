"""Whether a patient runs on past the place where the mu-map ends."""

import numpy as np

from lowpet.image.image import Image
from lowpet.recon.mu_check.lines import Lines
from lowpet.scanner.events import Events

_FLAT_MM2 = 2500.0  # a head's cross-section 6 mm below its top is smaller
_GAP_MM, _DEPTH_MM = 4.0, 10.0  # of the slabs to either side of an end
_TAIL_MM = 10.0, 50.0  # beside the end's rim
_MOST_SCATTER = 1.6  # on lines over the end, relative to those beside it
_LEAST_SHARE = 0.2  # of the activity just inside


def cut_at(tissue: Image, lines: Lines) -> tuple[float, int] | None:
    """The z and the outward direction of a flat end of the map that has activity beyond it, if there is one.

    Nearly transaxial lines over the end's face are compared with those just inside, and with those beside it, which
    hold only scatter and randoms.
    """
    areas_mm2 = tissue.data.sum(axis=(0, 1)) * tissue.voxel_mm[:2].prod()
    filled, step_mm = np.flatnonzero(areas_mm2 > _FLAT_MM2 / 5), tissue.voxel_mm[2]
    for outwards, last in zip((-1, 1), filled[[0, -1]] if len(filled) > 3 else [], strict=False):
        face = last - outwards
        beyond = areas_mm2[face + 1 :][:3] if outwards > 0 else areas_mm2[:face][-3:]
        x_mm, y_mm, z_mm = tissue.world_mm(np.array([*np.argwhere(tissue.data[..., face] > 0).mean(axis=0), face]))
        z_mm += outwards * step_mm * (0.5 + beyond.sum() / areas_mm2[face])
        within = abs(z_mm) + _GAP_MM + 2 < np.abs(lines.crystals_mm[:, 2]).max()
        if within and areas_mm2[face] > _FLAT_MM2:
            radius_mm = np.sqrt(areas_mm2[face] / np.pi)
            if _runs_on(lines, np.array([x_mm, y_mm, z_mm], np.float32), outwards, radius_mm):
                return float(z_mm), outwards
    return None


def _runs_on(lines: Lines, centre_mm: np.ndarray, outwards: int, radius_mm: float) -> bool:
    x, y, z = np.ascontiguousarray((lines.crystals_mm - centre_mm).T)
    most_rise_mm = 2 * lines.scanner.radius_mm * _GAP_MM / radius_mm

    def sums(events: Events, weights: np.ndarray | None = None) -> np.ndarray:
        """(inside or beyond, over the face or beside it)"""
        first_mm, second_mm = z.take(events.first), z.take(events.second)
        level = np.flatnonzero((np.abs(first_mm - second_mm) < most_rise_mm) & (np.abs(first_mm + second_mm) < 60))
        start, stop = (np.stack([x[ends[level]], y[ends[level]], z[ends[level]]]) for ends in events.columns[:2])
        way = stop - start
        nearest = start - way * (start[:2] * way[:2]).sum(axis=0) / ((way[:2] ** 2).sum(axis=0) + 1e-6)
        heights_mm = np.array([-_GAP_MM - _DEPTH_MM, -_GAP_MM, _GAP_MM, _GAP_MM + _DEPTH_MM])
        radii_mm = [0, 0.7 * radius_mm, *(radius_mm + np.array(_TAIL_MM))]
        places = outwards * nearest[2], np.hypot(*nearest[:2])
        table = np.histogram2d(*places, (heights_mm, radii_mm), weights=None if weights is None else weights[level])
        return np.asarray(table[0][::2, ::2])

    prompts, delayeds, efficiency = sums(lines.prompts), sums(lines.delayeds), sums(lines.pairs, lines.efficiencies)
    if not efficiency.all():
        return False
    rates, variances = (prompts - delayeds) / efficiency, (prompts + delayeds + 1) / efficiency**2
    excess = rates[1, 0] - _MOST_SCATTER * max(rates[1, 1], 0)
    noise = np.sqrt(variances[1, 0] + _MOST_SCATTER**2 * variances[1, 1])
    return bool(excess > max(4 * noise, _LEAST_SHARE * (rates[0, 0] - rates[1, 1])))
