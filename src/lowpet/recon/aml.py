"""EM without its bias at low counts.

EM's image cannot be negative. With few counts in a voxel it fits single events with spikes, and so takes randoms and
scatter for activity: deep and cold regions, and the ends of the bed, read high. Each cure here fades as counts grow.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from lowpet.acquisition.model import DATA_AXES, AcquisitionModel
from lowpet.projectors.psf import apply_psf
from lowpet.recon.em import em_update, total_sensitivity, uniform_start, usable_subsets, without_subnormals
from lowpet.runtime.progress import progress

_SHIFT_PER_MM3 = 0.15  # the counts that the lower bound stands for
_MOST_SHIFT_PER_PROMPT = 20.0  # more would lessen the bias no further, and slow the convergence of small sources

_SIEVE_FWHM_MM = 16.0
_SIEVE_TRUES_PER_MM3 = 0.15  # where half of a coefficient is spread
_FEWEST_EVENTS_PER_SUBSET = 3_000
_EARLY_UPDATES = 1, 3, 7  # the uniform start says nothing of where the counts are

_QUIET_COUNTS_PER_SUBSET = 1_000_000

Update = Callable[[int, Tensor], Tensor]  # from a subset's number and an image to the next image


def aml(model: AcquisitionModel, counts: Tensor, iterations: int, subsets: int = 1) -> Iterator[Tensor]:
    """Yields the image (..., x, y, z) after each iteration of `subsets` updates.

    A lower bound below zero needs every line's counts, so a list of events is reconstructed on a sieve instead.
    """
    return (sieve_em if model.all_lines else shifted_em)(model, counts, iterations, subsets)


def shifted_em(model: AcquisitionModel, counts: Tensor, iterations: int, subsets: int) -> Iterator[Tensor]:
    """EM with the lower bound -c (Byrne 1998; Van Slambrouck et al. 2015): for z = x + c,

        z <- z / s * A^T((m + A c) / (A z + r))

    c s is the same number of counts in every voxel, so the bound is deepest where the scanner sees least. Where x is
    far above c this is EM, and where it is far below, weighted least squares, which has no bias.
    """
    parts = model.subsets(subsets)
    sensitivity = total_sensitivity(model, parts)
    most = _MOST_SHIFT_PER_PROMPT * counts.sum(DATA_AXES, keepdim=True) / model.support.sum()
    shift = (most.clamp(max=_SHIFT_PER_MM3 * _voxel_mm3(model)) / sensitivity).nan_to_num_(0.0, 0.0)
    shifted = [part.forward(shift).add_(part.select(counts)) for part in parts]

    def update(number: int, image: Tensor) -> Tensor:
        return em_update(parts[number], shifted[number], image)

    image, noisy = uniform_start(model, parts, counts) + shift, _noisy(counts, subsets)
    for number in progress(range(iterations), "EM"):
        image, result = _iteration(update, image, subsets, noisy and number > 0)
        yield result - shift


def sieve_subsets(subsets: int, counts: Tensor) -> int:
    """How many subsets a list of events is split into. The number of updates stays."""
    return usable_subsets(subsets, counts.shape[-3], _FEWEST_EVENTS_PER_SUBSET)


def sieve_em(model: AcquisitionModel, counts: Tensor, iterations: int, subsets: int) -> Iterator[Tensor]:
    """EM on a sieve (Snyder and Miller 1985), for a list of events: x = K a = w a + G((1 - w) a) / G 1, and

        a <- a / K^T s * K^T A^T(m / (A K a + r))

    G is a Gaussian. w = n^2 / (n^2 + n0^2) follows the density n of trues that the image explains nearby, anew
    for each iteration and a few times in the first, so whatever has counts enough keeps its resolution. A fit on a
    sieve rings at edges, so what is yielded is x + u (G(u x) - x G u) with u = 1 - w: an exchange that
    keeps both the total and a uniform image.
    """

    def blur(image: Tensor) -> Tensor:
        return apply_psf(image, _SIEVE_FWHM_MM, model.projector.grid.voxel_mm, model.projector.device)

    parts = model.subsets(sieve_subsets(subsets, counts))
    sensitivity = model.sensitivity * model.support  # subsets of events have equal shares of it
    inside = (sensitivity > 0) / blur(torch.ones_like(sensitivity))
    image = coefficients = uniform_start(model, [model], counts)
    noisy = _noisy(counts, subsets)
    kept, smeared, scale = (image.new_empty(image.shape) for _ in range(3))  # w, 1 - w, and 1 over a subset's K^T s

    def forward(values: Tensor) -> Tensor:
        return blur(smeared * values).mul_(inside).addcmul_(kept, values)

    def adjoint(values: Tensor) -> Tensor:
        return blur(inside * values).mul_(smeared).addcmul_(kept, values)

    def follow(latest: Tensor) -> None:
        density = blur(latest * sensitivity).mul_(inside) / (_SIEVE_TRUES_PER_MM3 * _voxel_mm3(model))
        torch.reciprocal(1 + density**2, out=smeared)
        torch.sub(1, smeared, out=kept)
        torch.div(len(parts), adjoint(sensitivity.expand_as(latest)), out=scale).nan_to_num_(0.0, 0.0)

    def update(number: int, values: Tensor) -> Tensor:
        if iteration == 0 and number in _EARLY_UPDATES:
            follow(forward(values))
        part = parts[number % len(parts)]
        return adjoint(part.adjoint_of_ratio(forward(values), part.select(counts))).mul_(scale).mul_(values)

    for iteration in progress(range(iterations), "EM"):
        follow(image)
        coefficients, result = _iteration(update, coefficients, subsets, noisy and iteration > 0)
        image, sparse = forward(result), smeared * (sensitivity > 0)
        yield image + sparse * (blur(sparse * image) - image * blur(sparse))


def _noisy(counts: Tensor, subsets: int) -> bool:
    """Whether an update leans notably towards its own subset's noise."""
    return float(counts.sum(DATA_AXES).min()) < _QUIET_COUNTS_PER_SUBSET * subsets


def _iteration(update: Update, image: Tensor, updates: int, averaged: bool) -> tuple[Tensor, Tensor]:
    """The image to go on from, and the one to show: the same, or the mean over the updates.

    That mean weighs all subsets alike. In the first iteration it would hold too much of the uniform start.
    """
    total = torch.zeros_like(image)
    for number in range(updates):
        image = update(number, image)
        if averaged:
            total += image
    return without_subnormals(image), total.div_(updates) if averaged else image


def _voxel_mm3(model: AcquisitionModel) -> float:
    return math.prod(model.projector.grid.voxel_mm)
