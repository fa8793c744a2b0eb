"""Bringing an MR image to the PET image that it is to guide."""

import numpy as np

from lowpet.image.gaussian import smooth
from lowpet.image.image import Image
from lowpet.image.masks import foreground
from lowpet.image.resample import resample_like
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import warn
lazy from lowpet.image.registration import register

_IN_PLACE_MM = 1.5  # above the registration's own error, down to 0.3 M counts


def _covered_mm(mr: Image, pet: Image) -> tuple[np.ndarray, float]:
    """The coordinates of a sample of the PET's uptake that lies in the MR's field, and the share of it that does."""
    indices = np.argwhere(foreground(pet)[::2, ::2, ::2]) * 2
    places = Image(mr.data, np.linalg.inv(mr.affine) @ pet.affine).world_mm(indices)
    covered = ((places > -0.5) & (places < np.array(mr.shape) - 0.5)).all(axis=1)
    return pet.world_mm(indices[covered]), float(covered.mean()) if len(indices) else 1.0


def check_coverage(mr: Image, pet: Image) -> None:
    """Refuses an MR image that lies elsewhere than the PET's uptake, and warns of one that covers only a part."""
    _, covered = _covered_mm(mr, pet)
    if covered < 0.05:
        raise InputError(
            "the MR image does not cover the PET's uptake; check that they belong together, or register them"
        )
    if covered < 0.8:
        warn(f"the MR image covers only {100 * covered:.0f} % of the PET's uptake; the rest has no guidance")


def _explained(mr: Image, pet: Image) -> float:
    """The variance of the PET's uptake that the MR's intensity explains: the correlation ratio's numerator."""
    head = foreground(pet)
    intensity, uptake = smooth(resample_like(mr, pet).data, 4.0, pet.voxel_mm)[head], pet.data[head]
    bins = np.digitize(intensity, np.quantile(intensity, np.linspace(0, 1, 25)[1:-1]))
    return float(np.sum(np.bincount(bins, uptake - uptake.mean()) ** 2 / np.bincount(bins).clip(min=1)))


def realignment(mr: Image, pet: Image) -> np.ndarray | None:
    """The rigid 4x4 transform of the world that brings a misplaced MR image to a 3D PET image.

    It is None if that would move the uptake by under 1.5 mm (root mean square), if no alignment stands out, or if
    the MR explains the PET better where it is, since registration can find a false peak.
    """
    try:
        transform = register(mr, pet).moving_to_fixed
    except InputError:
        return None
    points_mm, _ = _covered_mm(mr.moved(transform), pet)
    origins_mm = (points_mm - transform[:3, 3]) @ transform[:3, :3]
    off_mm = np.linalg.norm(points_mm - origins_mm) / max(len(points_mm), 1) ** 0.5
    if off_mm < _IN_PLACE_MM or _explained(mr.moved(transform), pet) <= _explained(mr, pet):
        return None
    warn(f"the MR image was {off_mm:.1f} mm out of place, so it was aligned with the PET")
    return transform
