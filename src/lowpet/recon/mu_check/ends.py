"""Whether a patient runs on past the place where the mu-map ends."""

import numpy as np

from lowpet.image.image import Image
from lowpet.recon.mu_check.explained import Explained
from lowpet.recon.mu_check.lines import Lines
from lowpet.scanner.events import Events

_FLAT_MM2, _FLAT_SHARE = 2500.0, 0.58  # an end's least area, and its least share of the area three slices further in
_GAP_MM, _DEPTH_MM = 4.0, 7.0  # of the slabs to either side of an end
_MIDDLE = 0.7  # the share of an end's radius that is used
_MOST_SCATTER = 1.35  # times the simulation's
_LEAST_SHARE = 0.1  # of the activity just inside


def cut_at(tissue: Image, lines: Lines, explained: Explained) -> tuple[float, int] | None:
    """The z and the outward direction of a flat end of the map that has activity beyond it, if there is one.

    Nearly transaxial lines over the end's face are compared with those just inside, and with the scatter.
    """
    areas_mm2 = tissue.data.sum(axis=(0, 1)) * tissue.voxel_mm[:2].prod()
    filled, step_mm = np.flatnonzero(areas_mm2 > _FLAT_MM2 / 5), tissue.voxel_mm[2]
    for outwards, last in zip((-1, 1), filled[[0, -1]] if len(filled) > 4 else [], strict=False):
        face = last - outwards
        beyond = areas_mm2[face + 1 :][:3] if outwards > 0 else areas_mm2[:face][-3:]
        x_mm, y_mm, z_mm = tissue.world_mm(np.array([*np.argwhere(tissue.data[..., face] > 0).mean(axis=0), face]))
        z_mm += outwards * step_mm * (0.5 + beyond.sum() / areas_mm2[face])
        within = abs(z_mm) + _GAP_MM + 2 < np.abs(lines.crystals_mm[:, 2]).max()
        if within and areas_mm2[face] > max(_FLAT_MM2, _FLAT_SHARE * areas_mm2[face - 3 * outwards]):
            centre_mm, radius_mm = np.array([x_mm, y_mm, z_mm], np.float32), np.sqrt(areas_mm2[face] / np.pi)
            scatter = explained.scatter_rate(centre_mm, _MIDDLE * radius_mm)
            if _runs_on(lines, centre_mm, outwards, radius_mm, scatter):
                return float(z_mm), outwards
    return None


def _runs_on(lines: Lines, centre_mm: np.ndarray, outwards: int, radius_mm: float, scatter: float) -> bool:
    x, y, z = np.ascontiguousarray((lines.crystals_mm - centre_mm).T)
    most_rise_mm, far_mm = 2 * lines.scanner.radius_mm * _GAP_MM / radius_mm, _GAP_MM + _DEPTH_MM

    def sums(events: Events, weights: np.ndarray | None = None) -> np.ndarray:
        """Just inside the end, and just beyond it."""
        first_mm, second_mm = z.take(events.first), z.take(events.second)
        level = np.flatnonzero((abs(first_mm - second_mm) < most_rise_mm) & (abs(first_mm + second_mm) < 4 * far_mm))
        start, stop = (np.stack([x[ends[level]], y[ends[level]], z[ends[level]]]) for ends in events.columns[:2])
        way = stop - start
        nearest = start - way * (start[:2] * way[:2]).sum(axis=0) / ((way[:2] ** 2).sum(axis=0) + 1e-6)
        over = (np.hypot(*nearest[:2]) < _MIDDLE * radius_mm) * (1.0 if weights is None else weights[level])
        return np.histogram(outwards * nearest[2], [-far_mm, -_GAP_MM, _GAP_MM, far_mm], weights=over)[0][::2]

    prompts, delayeds, efficiency = sums(lines.prompts), sums(lines.delayeds), sums(lines.pairs, lines.efficiencies)
    if not efficiency.all():
        return False
    (inside, beyond), noise = (prompts - delayeds) / efficiency, np.sqrt(prompts + delayeds + 1) / efficiency
    return bool(beyond - _MOST_SCATTER * scatter > max(4 * noise[1], _LEAST_SHARE * inside))
