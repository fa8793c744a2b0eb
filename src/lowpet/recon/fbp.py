"""Filtered back-projection (FBP) of rebinned slices (Kak and Slaney 1988, chapter 3)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from lowpet.acquisition.model import AcquisitionModel
from lowpet.projectors.sinogram.projector import Projector
from lowpet.recon.rebinning import Parallel, corrected, rebinned
from lowpet.runtime.errors import InputError


def ramp_kernel(lag: Tensor) -> Tensor:
    """The band-limited ramp filter at a lag of n bins: 1/4 at 0, -1 / (pi n)^2 at odd n, and 0 at even n."""
    return torch.where(lag % 2 == 1, -1 / (np.pi * lag) ** 2, 0.25 * (lag == 0))


def ramp_filtered(sinogram: Tensor, bin_mm: float, hann: bool) -> Tensor:
    """Convolve a sinogram (angles, offsets, slices) along its offsets with `ramp_kernel` / bin_mm.

    `hann` multiplies the response by cos^2(pi f), with f in cycles per bin. The ramp is sampled in space, because one
    that is sampled in frequency gets the image's mean wrong.
    """
    offsets = sinogram.shape[1]
    lag = torch.fft.fftfreq(2 * offsets, 1 / (2 * offsets)).round()
    response = torch.fft.rfft(ramp_kernel(lag)).real / bin_mm
    if hann:
        response *= torch.cos(np.pi * torch.fft.rfftfreq(2 * offsets)) ** 2
    return torch.fft.irfft(torch.fft.rfft(sinogram, 2 * offsets, 1) * response[:, None], dim=1)[:, :offsets]


def back_projected(sinogram: Tensor, lines: Parallel) -> Tensor:
    """Back-project a filtered sinogram q (angles, offsets, slices) of half a turn to an image (x, y, slices).

        image(x, y) = pi / angles * sum_a q(a, x cos a + y sin a)

    Here x and y are in mm from the grid's centre, and q is interpolated linearly between offsets.
    """
    views, offsets, slices = sinogram.shape
    x_mm, y_mm = (lines.grid.axis_mm(axis) - lines.grid.centre_mm[axis] for axis in (0, 1))
    angles, rows, columns = lines.angles[:views], sinogram.reshape(-1, slices), []
    for x in x_mm:
        place = (x * np.cos(angles) + np.outer(y_mm, np.sin(angles)) - lines.offsets_mm[0]) / lines.bin_mm
        low = np.clip(np.floor(place), 0, offsets - 2).astype(np.int64)
        part, first = np.clip(place - low, 0, 1).astype(np.float32), low + offsets * np.arange(views)
        taken, shares = (torch.from_numpy(np.hstack(pair)) for pair in ((first, first + 1), (1 - part, part)))
        columns.append(embedding_bag(taken, rows, per_sample_weights=shares, mode="sum"))
    return torch.stack(columns) * (np.pi / views)


def fbp(model: AcquisitionModel, counts: Tensor, hann: bool = True) -> Tensor:
    """Reconstruct prompts (views, width, planes) to an image (x, y, z) in the model's unit.

        image = back_project(ramp(FORE((counts - background) / factors)))

    FORE is Fourier rebinning (`rebinned`). The model's PSF is ignored, and voxels can be negative.
    """
    if not isinstance(model.projector, Projector):
        raise InputError("FBP needs the mMR's sinograms, and this scan is a list of events; choose osem")
    lines = Parallel.through(model.projector.window, model.projector.grid)
    sinogram = rebinned(*corrected(model, counts), model.projector.window, lines)
    return back_projected(ramp_filtered(sinogram, lines.bin_mm, hann), lines).to(counts.device) * model.support
