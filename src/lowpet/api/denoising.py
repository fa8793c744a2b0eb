"""Denoising any image with any model: on the image's own grid, in its units."""

import logging
import math
import time
from collections.abc import Sequence

import numpy as np

from lowpet.image.image import Image
from lowpet.image.masks import foreground
from lowpet.image.resample import resample_like, rescale
from lowpet.methods._denoiser import Inputs, Model
from lowpet.runtime.device import Device
from lowpet.runtime.errors import InputError

log = logging.getLogger(__name__)

_VOXEL_TOLERANCE = 0.1
_MOST_WORKING_VOXELS = 1 << 28
_COUNTS_TOLERANCE = 4.0  # as a factor


def denoise(
    pets: Sequence[Image],
    mr: Image | None,
    model: Model,
    device: Device,
    wanted: np.ndarray | None = None,
) -> Image:
    """`pets` are the method's reconstructions of one scan, or a lone image that stands in for them all.

    They may be 4D. `mr` may be on any grid, and is placed by its affine. With the mask `wanted`, a method may leave
    the other voxels at zero. `counts` gives the scan itself, for the methods that reconstruct it again.
    """
    return _denoised(pets, mr, model, device, wanted, uncertainty=False)[0]


def denoise_with_uncertainty(pets: Sequence[Image], mr: Image | None, model: Model, device: Device) -> list[Image]:
    """`denoise`, and the half-width of each voxel's 90 % interval."""
    if not model.method.has_uncertainty:
        raise InputError(f"{model.method.name} gives no uncertainty; keepnet does")
    image, half_width = _denoised(pets, mr, model, device, None, uncertainty=True)
    return [image, half_width.with_facts(Uncertainty="half-width of the 90 % interval")]


def _check(pets: Sequence[Image], mr: Image | None, model: Model) -> None:
    method, pet = model.method, pets[0]
    if any(other.data.shape != pet.data.shape or not other.same_grid(pet) for other in pets):
        raise InputError("the reconstructions are on different grids; give two of the same scan")
    if len(pets) not in (1, len(method.reconstructions)):
        raise InputError(f"{method.name} takes {len(method.reconstructions)} reconstruction, not {len(pets)}")
    if len(pets) < len(method.reconstructions) and not getattr(method, "single_image_share", 0):
        raise InputError(
            f"this {method.name} was trained only on pairs of reconstructions; give the second with --psf-pet"
        )
    if model.uses_mr and mr is None and method.mr != "either":
        raise InputError(
            f"this {method.name} needs an MR image; give one with --mr, or use a method or model without MR"
        )
    if mr is not None and not model.uses_mr:
        log.warning("this %s does not use the MR image", method.name)
    prompts = np.mean(pet.facts.get("Prompts", 0))
    if model.counts and prompts and not 1 / _COUNTS_TOLERANCE < prompts / model.counts < _COUNTS_TOLERANCE:
        log.warning("the model learned from scans of %.3g counts, and this one has %.3g", model.counts, prompts)


def _working(pet: Image, model: Model) -> Image:
    """Along R, A and S, on the voxels that the model knows."""
    pet = pet.reoriented()
    if not model.voxel_mm or np.allclose(pet.voxel_mm, model.voxel_mm, rtol=_VOXEL_TOLERANCE):
        return pet
    if (count := (pet.voxel_mm * pet.shape / model.voxel_mm).prod()) > _MOST_WORKING_VOXELS:
        raise InputError(
            f"on the model's voxels it would have {count:,.0f}, and the limit is {_MOST_WORKING_VOXELS:,}; crop it"
        )
    return rescale(pet, np.array(model.voxel_mm))


def _placed(mr: Image, pet: Image) -> Image:
    indices = np.argwhere(foreground(pet)[::2, ::2, ::2]) * 2
    places = Image(mr.data, np.linalg.inv(mr.affine) @ pet.affine).world_mm(indices)
    covered = ((places > -0.5) & (places < np.array(mr.shape) - 0.5)).all(axis=1).mean() if len(indices) else 1.0
    if covered < 0.05:
        raise InputError(
            "the MR image does not cover the PET's uptake; check that they belong together, or register them"
        )
    if covered < 0.8:
        log.warning("the MR image covers only %.0f %% of the PET's uptake; the rest has no guidance", 100 * covered)
    return resample_like(mr, pet)


def _denoised(
    pets: Sequence[Image],
    mr: Image | None,
    model: Model,
    device: Device,
    wanted: np.ndarray | None,
    uncertainty: bool,
) -> list[Image]:
    _check(pets, mr, model)
    method, pet, began = model.method, pets[0], time.monotonic()
    guide = _placed(mr, _working(pet.mean_frame(), model)) if mr is not None and model.uses_mr else None
    outs = [np.empty((*pet.shape, math.prod(pet.data.shape[3:])), np.float32, "F") for _ in range(1 + uncertainty)]
    fallbacks, used_mr = [], False
    for index, frames in enumerate(zip(*(volume.frames() for volume in pets), strict=True)):
        working, upright = [_working(frame, model) for frame in frames], frames[0].reoriented()
        inputs = Inputs(
            tuple(working * (len(method.reconstructions) // len(working))),
            guide,
            wanted if working[0].same_grid(pet) else None,
            pet.voxel_mm,
        )
        estimate = method.estimate(inputs, model, device)
        for out, data in zip(outs, (estimate.image, estimate.half_width), strict=False):
            assert data is not None
            out[..., index] = resample_like(working[0].with_data(data), upright).reoriented(pet.affine).data
        if estimate.fallback:
            log.warning("%s%s", f"frame {index + 1}: " * (pet.data.ndim == 4), estimate.fallback)
        fallbacks.append(estimate.fallback)
        used_mr |= estimate.used_mr
    record = method.spec() | {
        "uses_mr": used_mr,
        "fallback": fallbacks,
        "lone_input": len(pets) < len(method.reconstructions),
        "training_subjects": list(model.subjects),
        "training_counts": model.counts,
        "training_steps": model.training.get("steps"),
        "training_images": model.training.get("images"),
        "parameters": model.training.get("parameters"),
        "still_improving": model.training.get("still_improving"),
    }
    record |= {"training_seconds": model.training.get("seconds")} | estimate.chosen
    facts = {
        "Denoising": record,
        "DenoisingDevice": method.runs_on(device),
        "ComputeSeconds": round(time.monotonic() - began, 2),
    }
    return [pet.with_data(out.reshape(pet.data.shape)).with_facts(**facts) for out in outs]
