"""A scan as a stack of 2D scans. Their projector is the 3D one with a single segment."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lowpet.acquisition.model import AcquisitionModel
from lowpet.projectors.sinogram.projector import Projector
from lowpet.runtime.errors import InputError
from lowpet.scanner.rays import Window


def slice_projector(projector: Projector, count: int) -> Projector:
    """Make a projector for `count` separate slices along the same rays. `count` must be odd.

    It maps images (x, y, count) to sinograms (views, width, count).
    """
    scanner = replace(projector.scanner, rings=(count + 1) // 2, span=1, max_ring_difference=0)
    window = Window(scanner, projector.window.first_bin, projector.window.width)
    grid = replace(projector.grid, shape=(*projector.grid.shape[:2], count))
    return Projector(scanner, grid, circular=True, window=window, skip=~window.on_crystals, device=projector.device)


def rebinned_scan(model: AcquisitionModel, counts: Tensor, segments: int) -> tuple[AcquisitionModel, Tensor]:
    """Single-slice rebinning (Daube-Witherspoon and Muehllehner 1987) of the segments from -`segments` to `segments`.

    Each plane is added to the slice in which it crosses the axis. With t as the axial slope of its lines,

        counts = sum counts,    background = sum background,    factors = sum factors * sqrt(1 + t^2)

    The sums are still Poisson counts. Returns the 2D model, whose PSF acts within slices only, and its counts (views,
    width, slices).
    """
    if not isinstance(projector := model.projector, Projector):
        raise InputError("2D methods need the mMR's sinograms, and this scan is a list of events")
    scanner = projector.scanner
    flat = [counts.new_zeros((*counts.shape[:2], scanner.slices)) for _ in range(3)]
    for number, first, planes, plane in scanner.segments[: 2 * segments + 1]:
        length = float(np.hypot(1, number * scanner.span * scanner.ring_pitch_mm / (2 * scanner.radius_mm)))
        for total, whole, weight in zip(flat, (counts, model.factors, model.background), (1, length, 1), strict=True):
            total[..., first : first + planes].add_(whole[..., plane : plane + planes], alpha=weight)
    psf_mm = float(np.max(model.psf_mm))
    in_plane = (psf_mm, psf_mm, 0.0) if psf_mm else 0.0
    return AcquisitionModel(slice_projector(projector, scanner.slices), flat[1], flat[2], in_plane), flat[0]


def some_slices(model: AcquisitionModel, chosen: Tensor) -> AcquisitionModel:
    """Keep the `chosen` slices of a rebinned model. There must be an odd number of them."""
    factors, background = (torch.index_select(part, 2, chosen) for part in (model.factors, model.background))
    assert isinstance(model.projector, Projector)
    return AcquisitionModel(slice_projector(model.projector, len(chosen)), factors, background, model.psf_mm)
