"""Denoising any image with any model: on the image's own grid, in its units."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from lowpet.image.extremes import Split
from lowpet.image.image import Image
from lowpet.image.placement import check_coverage, realignment
from lowpet.image.resample import resample_like, rescale
from lowpet.methods._denoiser import Denoiser, Estimate, Inputs, Model
from lowpet.methods._safeguards import safeguarded
from lowpet.methods.keepnet.validity import Smoothed
from lowpet.runtime.device import Device
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import recording, warn, with_warnings

_VOXEL_TOLERANCE = 0.1
_MOST_WORKING_VOXELS = 1 << 28
_COUNTS_TOLERANCE = 4.0  # as a factor


def run_denoiser(
    pets: Sequence[Image],
    mr: Image | None,
    model: Model,
    device: Device,
    wanted: np.ndarray | None = None,
    *,
    align: bool = True,
    guard: bool = True,
) -> Image:
    """`pets` are the method's reconstructions of one scan, or a lone image that stands in for them all.

    They may be 4D. `mr` may be on any grid, and is placed by its affine. With the mask `wanted`, a method may leave
    the other voxels at zero.

    With `align`, an MR that is over 1.5 mm out of place is registered first. With `guard`, a network's output keeps
    whatever the input shows clearly above its noise, and a masked image's activity stays in its mask. Filters are
    never guarded, and nor is a network whose `conserve_mm` is 0.
    """
    with recording() as warnings:
        (image,) = _denoised(pets, mr, model, device, wanted, align, guard, uncertainty=False)
    return replace(image, facts=with_warnings(image.facts, warnings))


def run_with_uncertainty(
    pets: Sequence[Image], mr: Image | None, model: Model, device: Device, *, align: bool = True, guard: bool = True
) -> list[Image]:
    """`run_denoiser`, and the half-width of each voxel's 90 % interval."""
    if not getattr(model.method, "has_uncertainty", False):
        raise InputError(f"{model.method.name} gives no uncertainty; keepnet does")
    with recording() as warnings:
        images = _denoised(pets, mr, model, device, None, align, guard, uncertainty=True)
    image, half_width = (replace(each, facts=with_warnings(each.facts, warnings)) for each in images)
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
    model.check_mr(mr is not None)
    if mr is not None and not model.uses_mr:
        warn(f"this {method.name} does not use the MR image")
    prompts = np.mean(pet.facts.get("Prompts", 0))
    if model.counts and prompts and not 1 / _COUNTS_TOLERANCE < prompts / model.counts < _COUNTS_TOLERANCE:
        warn(f"the model learned from scans of {model.counts:.3g} counts, and this one has {prompts:.3g}")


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


def _guide(mr: Image, pet: Image, model: Model, align: bool) -> tuple[Image, dict[str, list[list[float]]]]:
    """The MR on the working grid, and the sidecar's facts about how it got there."""
    pet = _working(Split.of(pet.mean_frame()).ordinary, model)
    check_coverage(mr, pet)
    if not align or (transform := realignment(mr, pet)) is None:
        return resample_like(mr, pet), {}
    return resample_like(mr.moved(transform), pet), {"MovingToFixedRAS": transform.tolist()}


def _on_grid_of(pet: Image, estimate: Estimate, working: Image) -> Estimate:
    if isinstance(estimate, Smoothed):  # done again, since resampling there and back would smooth it further
        return Smoothed.of(pet, estimate.fwhm_mm, estimate.cause)
    image, half_width = (
        data if data is None else resample_like(working.with_data(data), pet).data
        for data in (estimate.image, estimate.half_width)
    )
    assert image is not None
    return replace(estimate, image=image, half_width=half_width)


def _denoised(
    pets: Sequence[Image],
    mr: Image | None,
    model: Model,
    device: Device,
    wanted: np.ndarray | None,
    align: bool,
    guard: bool,
    uncertainty: bool,
) -> list[Image]:
    _check(pets, mr, model)
    method, pet, began = cast(Denoiser, model.method), pets[0], time.monotonic()
    guide, placement = _guide(mr, pet, model, align) if mr is not None and model.uses_mr else (None, {})
    guard = guard and bool(getattr(method, "conserve_mm", 0))  # only networks have it
    outs = [np.empty((*pet.shape, math.prod(pet.data.shape[3:])), np.float32, "F") for _ in range(1 + uncertainty)]
    fallbacks, guards, used_mr = [], [], False
    for index, frames in enumerate(zip(*(volume.frames() for volume in pets), strict=True)):
        upright = [frame.reoriented() for frame in frames]
        splits = [Split.of(frame) for frame in upright if guard]
        shown = [split.ordinary for split in splits] or upright
        working = [_working(frame, model) for frame in shown]
        inputs = Inputs(
            tuple(working * (len(method.reconstructions) // len(working))),
            guide,
            wanted if working[0].same_grid(pet) else None,
            pet.voxel_mm,
        )
        estimate = _on_grid_of(shown[0], method.estimate(inputs, model, device), working[0])
        if guard:
            estimate, acted = safeguarded(estimate, upright[0], splits[0])
            guards.append(acted)
        for out, data in zip(outs, (estimate.image, estimate.half_width), strict=False):
            assert data is not None
            out[..., index] = upright[0].with_data(data).reoriented(pet.affine).data
        if estimate.fallback:
            warn(f"frame {index + 1}: " * (pet.data.ndim == 4) + estimate.fallback)
        fallbacks.append(estimate.fallback)
        used_mr |= estimate.used_mr
    record = model.record() | {
        "uses_mr": used_mr,
        "fallback": fallbacks,
        "guard": guards if guard else None,
        "lone_input": len(pets) < len(method.reconstructions),
    }
    facts = placement | {
        "Denoising": record,
        "DenoisingDevice": method.runs_on(device),
        "ComputeSeconds": round(time.monotonic() - began, 2),
    }
    return [pet.with_data(out.reshape(pet.data.shape)).with_facts(**facts) for out in outs]
