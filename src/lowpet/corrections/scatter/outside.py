"""Scatter from activity beyond the ends of the scanner, which no image of the scan shows."""

from typing import NamedTuple

import numpy as np

from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.image.resample import coarsened
from lowpet.scanner.rings import Scanner

TISSUE_PER_CM = WATER_PER_CM / 2
_VOXEL_MM = 7.0
_REACH = 0.45  # in scanner radii, 150 mm on the mMR; from further away few pairs stay in the energy window
_LEAST_TISSUE_MM2 = 2000.0  # in an end slice, for a body to run on; a table has less that is as dense


class OpenEnd(NamedTuple):
    """An end of the scanner that the body runs past."""

    slices: slice  # the scanner's slices near it
    scatter: Scatter  # from one image unit of activity in all tissue beyond it


def open_ends(scanner: Scanner, mu_per_cm: Image) -> list[OpenEnd]:
    """The body is taken to go on with the cross-section that it has at each end.

    `mu_per_cm` is in scanner coordinates, and covers the scanner's slices.
    """
    mu = coarsened(mu_per_cm, _VOXEL_MM)
    added, near = max(round(_REACH * scanner.radius_mm / mu.voxel_mm[2]), 1), -(-scanner.slices // 5)
    affine = mu.affine.copy()
    affine[2, 3] -= added * mu.voxel_mm[2]
    longer = Image(np.pad(mu.data, [(0, 0), (0, 0), (added, added)], mode="edge"), affine)
    sources = []
    for slices, beyond in (np.s_[:near, :added], np.s_[-near:, -added:]):
        activity = np.zeros_like(longer.data)
        activity[..., beyond] = longer.data[..., beyond] > TISSUE_PER_CM
        if activity.sum() / added * mu.voxel_mm[:2].prod() > _LEAST_TISSUE_MM2:
            sources.append((slices, longer.with_data(activity)))
    if not sources:
        return []
    single = SingleScatter(scanner, longer)
    return [OpenEnd(slices, Scatter.simulated(scanner, single, source)) for slices, source in sources]
