"""Putting a guide image on a PET's grid."""

import numpy as np

from lowpet.image.image import Image
from lowpet.image.masks import foreground
from lowpet.image.resample import resample_like
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import warn


def placed(mr: Image, pet: Image) -> Image:
    """The MR where its affine puts it, which must be over the uptake."""
    indices = np.argwhere(foreground(pet)[::2, ::2, ::2]) * 2
    places = Image(mr.data, np.linalg.inv(mr.affine) @ pet.affine).world_mm(indices)
    covered = ((places > -0.5) & (places < np.array(mr.shape) - 0.5)).all(axis=1).mean() if len(indices) else 1.0
    if covered < 0.05:
        raise InputError(
            "the MR image does not cover the PET's uptake; check that they belong together, or register them"
        )
    if covered < 0.8:
        warn(f"the MR image covers only {100 * covered:.0f} % of the PET's uptake; the rest has no guidance")
    return resample_like(mr, pet)
