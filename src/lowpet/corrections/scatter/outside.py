"""Scatter from activity beyond the ends of the scanner, which no image of the scan shows."""

import math
from typing import Literal

import numpy as np

from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.image.resample import coarsened
from lowpet.scanner.rings import Scanner

_VOXEL_MM = 7.0
_REACH = 0.36  # in scanner radii, 120 mm on the mMR; from further away few pairs stay in the energy window
_LEAST_TISSUE_MM2 = 2000.0  # in an end slice, for a body to run on; a table has less that is as dense
_END_MM = 30.0  # whose mean uptake is carried on


def scatter_from_outside(scanner: Scanner, mu_per_cm: Image, activity: Image) -> list[Scatter]:
    """For each end that the body runs past, the scatter if it went on with the tissue and uptake that it has there.

    Both images are in scanner coordinates, and cover the scanner's slices.
    """
    mu, activity = coarsened(mu_per_cm, _VOXEL_MM), coarsened(activity, _VOXEL_MM)
    open_ends = [
        end
        for end in (0, -1)
        if (mu.data[..., end] > WATER_PER_CM / 2).sum() * mu.voxel_mm[:2].prod() > _LEAST_TISSUE_MM2
    ]
    if not open_ends:
        return []
    reach_mm = _REACH * scanner.radius_mm
    single = SingleScatter(scanner, _padded(mu, reach_mm, "edge"))
    longer, near = _padded(activity, reach_mm, "constant"), math.ceil(_END_MM / activity.voxel_mm[2])
    added, found = (longer.shape[2] - activity.shape[2]) // 2, []
    for end in open_ends:
        inside, beyond = np.s_[-near:, -added:] if end else np.s_[:near, :added]
        source = np.zeros_like(longer.data)
        source[..., beyond] = activity.data[..., inside].mean(axis=2, keepdims=True)
        found.append(Scatter.simulated(scanner, single, longer.with_data(source)))
    return found


def _padded(image: Image, by_mm: float, mode: Literal["edge", "constant"]) -> Image:
    """Longer at both ends."""
    added, affine = math.ceil(by_mm / image.voxel_mm[2]), image.affine.copy()
    affine[2, 3] -= added * image.voxel_mm[2]
    return Image(np.pad(image.data, [(0, 0), (0, 0), (added, added)], mode), affine)
