"""Filtered back-projection of rebinned slices."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from lowpet.acquisition.model import AcquisitionModel
from lowpet.projectors.sinogram.projector import Projector
from lowpet.recon.rebinning import Parallel, corrected, rebinned
from lowpet.runtime.errors import InputError


def ramp_kernel(lag: Tensor) -> Tensor:
    return torch.where(lag % 2 == 1, -1 / (np.pi * lag) ** 2, 0.25 * (lag == 0))


def ramp_filtered(sinogram: Tensor, bin_mm: float, hann: bool) -> Tensor:
    """Along axis 1. The ramp is sampled in space, where its mean comes out right."""
    offsets = sinogram.shape[1]
    lag = torch.fft.fftfreq(2 * offsets, 1 / (2 * offsets)).round()
    response = torch.fft.rfft(ramp_kernel(lag)).real / bin_mm
    if hann:
        response *= torch.cos(np.pi * torch.fft.rfftfreq(2 * offsets)) ** 2
    return torch.fft.irfft(torch.fft.rfft(sinogram, 2 * offsets, 1) * response[:, None], dim=1)[:, :offsets]


def back_projected(sinogram: Tensor, lines: Parallel) -> Tensor:
    """Half a turn (angles, offsets, slices) to an image. It reads at each voxel, as the inversion formula does."""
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
    """Corrects the counts for all that the model holds but its PSF, rebins them to slices, and inverts those."""
    if not isinstance(model.projector, Projector):
        raise InputError("FBP needs the mMR's sinograms, and this scan is a list of events; choose osem")
    lines = Parallel.through(model.projector.window, model.projector.grid)
    sinogram = rebinned(*corrected(model, counts), model.projector.window, lines)
    return back_projected(ramp_filtered(sinogram, lines.bin_mm, hann), lines).to(counts.device) * model.support
