"""Denoising and registering images, in whatever form a caller has them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowpet.api._arguments import chosen_device, chosen_model
from lowpet.formats.images import ImageLike, as_image
from lowpet.image.image import Image
from lowpet.methods._base import Model
from lowpet.methods._denoiser import Denoiser
from lowpet.methods._denoising import run_denoiser, run_with_uncertainty
from lowpet.runtime.device import Device, DeviceName
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import recording, with_warnings
lazy from lowpet.image import registration


def register(mr: ImageLike, *, to: ImageLike, voxel_mm: ArrayLike | None = None) -> Image:
    """The MR, rigidly aligned with a PET image and on its grid. The fact `MovingToFixedRAS` holds the transform."""
    moving = as_image(mr, voxel_mm=voxel_mm, name="the MR")
    fixed = as_image(to, voxel_mm=voxel_mm, series=True, name="the PET").mean_frame()
    with recording() as warnings:
        aligned = registration.registered(moving, fixed)
    return aligned.with_facts(**with_warnings(aligned.facts, warnings))


def denoise(
    pet: ImageLike,
    method: str | Denoiser | None = None,
    *,
    mr: ImageLike | None = None,
    model: str | Path | Model | None = None,
    psf_pet: ImageLike | None = None,
    register: bool | None = None,
    voxel_mm: ArrayLike | None = None,
    wanted: np.ndarray | None = None,
    device: DeviceName | Device = "auto",
    **settings: Any,
) -> Image:
    """Denoise a PET image, or a series frame by frame. The result is on its grid and in its units.

    Each image is a file's name, a nibabel image, an `Image`, or an array with `voxel_mm`. `method` is a name that
    `lowpet methods` lists, and further keywords are its settings. `model` is a file from a study's models folder, which
    brings both. `psf_pet` is the scan's reconstruction with resolution modelling, for the methods that take both.

    `mr` may be on any grid. It is placed by its affine, and aligned if it proves a few mm off. `register=True` aligns
    it from any start, and `False` never does. With the mask `wanted`, a method may leave the other voxels at zero.
    """
    return _denoised(False, pet, method, mr, model, psf_pet, register, voxel_mm, wanted, device, settings)[0]


def denoise_with_uncertainty(
    pet: ImageLike,
    method: str | Denoiser | None = None,
    *,
    mr: ImageLike | None = None,
    model: str | Path | Model | None = None,
    psf_pet: ImageLike | None = None,
    register: bool | None = None,
    voxel_mm: ArrayLike | None = None,
    device: DeviceName | Device = "auto",
    **settings: Any,
) -> tuple[Image, Image]:
    """What `denoise` gives, and the half-width of each voxel's 90 % interval."""
    image, half_width = _denoised(True, pet, method, mr, model, psf_pet, register, voxel_mm, None, device, settings)
    return image, half_width


def _denoised(
    uncertainty: bool,
    pet: ImageLike,
    method: str | Denoiser | None,
    mr: ImageLike | None,
    model: str | Path | Model | None,
    psf_pet: ImageLike | None,
    register: bool | None,
    voxel_mm: ArrayLike | None,
    wanted: np.ndarray | None,
    device: DeviceName | Device,
    settings: dict[str, Any],
) -> list[Image]:
    if register and mr is None:
        raise InputError("--register needs --mr")
    ready = chosen_model(Denoiser, method, model, settings)
    with recording() as warnings:
        pets = [
            as_image(each, voxel_mm=voxel_mm, series=True, constant=isinstance(each, Image), name="the PET")
            for each in (pet, psf_pet)
            if each is not None
        ]
        guide, facts = None if mr is None else as_image(mr, voxel_mm=voxel_mm, name="the MR"), {}
        if guide is not None and register:
            transform = registration.register(guide, pets[0].mean_frame()).moving_to_fixed
            guide, facts = guide.moved(transform), {"MovingToFixedRAS": transform.tolist()}
        given = pets, guide, ready, chosen_device(device, ready.method)
        align = register is None
        images = (
            run_with_uncertainty(*given, align=align) if uncertainty else [run_denoiser(*given, wanted, align=align)]
        )
    return [image.with_facts(**with_warnings(image.facts | facts, warnings)) for image in images]
