"""Denoising any image with any model: on the image's own grid, in its units."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from lowpet.device import Device
from lowpet.errors import InputError
from lowpet.image.masks import foreground
from lowpet.image.resample import resample_like, rescale
from lowpet.image.volume import Volume
from lowpet.methods._denoiser import Inputs, Model

log = logging.getLogger(__name__)

_VOXEL_TOLERANCE = 0.1
_COUNTS_TOLERANCE = 4.0  # as a factor


def denoise(
    pets: Sequence[Volume], mr: Volume | None, model: Model, device: Device, wanted: np.ndarray | None = None
) -> Volume:
    """`pets` are the method's reconstructions of one scan, or a lone image that stands in for them all.

    They may be 4D. `mr` may be on any grid, and is placed by its affine. With the mask `wanted`, a method may leave
    the other voxels at zero.
    """
    method, pet = model.method, pets[0]
    if any(other.data.shape != pet.data.shape or not other.same_grid(pet) for other in pets):
        raise InputError("the reconstructions are on different grids; give two of the same scan")
    if len(pets) not in (1, len(method.reconstructions)):
        raise InputError(f"{method.name} takes {len(method.reconstructions)} reconstruction, not {len(pets)}")
    if len(pets) < len(method.reconstructions) and not getattr(method, "single_image_share", 0):
        raise InputError(
            f"this {method.name} was trained only on pairs of reconstructions; give the second with --psf-pet"
        )
    if model.uses_mr and mr is None:
        raise InputError(
            f"this {method.name} needs an MR image; give one with --mr, or use a method or model without MR"
        )
    if mr is not None and not model.uses_mr:
        log.warning("this %s does not use the MR image", method.name)
        mr = None
    prompts = np.mean(pet.facts.get("Prompts", 0))
    if model.counts and prompts and not 1 / _COUNTS_TOLERANCE < prompts / model.counts < _COUNTS_TOLERANCE:
        log.warning("the model learned from scans of %.3g counts, and this one has %.3g", model.counts, prompts)

    out = np.empty((*pet.shape, math.prod(pet.data.shape[3:])), np.float32, "F")
    for index, frames in enumerate(zip(*(volume.frames() for volume in pets), strict=True)):
        out[..., index] = _denoise_frame(frames, mr, model, device, wanted)
    record = method.spec() | {
        "uses_mr": model.uses_mr,
        "lone_input": len(pets) < len(method.reconstructions),
        "training_subjects": list(model.subjects),
        "training_counts": model.counts,
        "training_steps": model.training.get("steps"),
        "training_images": model.training.get("images"),
        "parameters": model.training.get("parameters"),
        "still_improving": model.training.get("still_improving"),
    }
    return pet.with_data(out.reshape(pet.data.shape)).with_facts(
        Denoising=record, DenoisingDevice=method.runs_on(device)
    )


def _denoise_frame(
    pets: Sequence[Volume], mr: Volume | None, model: Model, device: Device, wanted: np.ndarray | None
) -> np.ndarray:
    working = [pet.reoriented() for pet in pets]
    if model.voxel_mm and not np.allclose(working[0].voxel_mm, model.voxel_mm, rtol=_VOXEL_TOLERANCE):
        working = [rescale(pet, np.array(model.voxel_mm)) for pet in working]
    if mr is not None:
        covered = (
            resample_like(mr.with_data(np.ones(mr.shape, np.float32)), working[0]).data[foreground(working[0])].mean()
        )
        if covered < 0.05:
            raise InputError(
                "the MR image does not cover the PET's uptake; check that they belong together, or register them"
            )
        if covered < 0.8:
            log.warning("the MR image covers only %.0f %% of the PET's uptake; the rest has no guidance", 100 * covered)
        mr = resample_like(mr, working[0])
    inputs = Inputs(
        tuple(working * (len(model.method.reconstructions) // len(working))),
        mr,
        wanted if working[0].same_grid(pets[0]) else None,
    )
    image = working[0].with_data(model.method.apply(inputs, model, device))
    return resample_like(image, pets[0].reoriented()).reoriented(pets[0].affine).data
