"""Estimating a scan's scatter, which depends on the image that it helps to correct."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lowpet.acquisition.data import Acquisition
from lowpet.acquisition.listmode import Tally
from lowpet.corrections.scatter.estimate import Scatter, fit_to_tails
from lowpet.corrections.scatter.outside import TISSUE_PER_CM, open_ends
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.image.resample import resample
from lowpet.recon.aml import aml
from lowpet.recon.em import last
from lowpet.runtime.progress import progress
from lowpet.scanner.grid import Grid

_ROUNDS = 3
_VOXEL_MM = 6.0
_OUTSIDE_SHARE = 0.7  # of the uptake at an end, taken to go on beyond it: halfway to a phantom that stops soon after


def with_scatter(acquisition: Acquisition, found: Tally, tails: np.ndarray) -> Acquisition:
    """Alternate a coarse reconstruction with scatter simulation, scaled to the prompts in the tails.

    `tails` marks the rays that miss the object. Where the body runs past the scanner, the tails also give the
    activity beyond.
    """
    mu = acquisition.mu
    assert mu is not None
    geometry, scanner, window = acquisition.geometry, acquisition.geometry.scanner, acquisition.geometry.window
    grid = Grid.around(scanner, geometry.grid.centre_mm, geometry.grid.radius_mm, _VOXEL_MM)
    rough = acquisition.rough()
    counts, efficiency = torch.from_numpy(rough.counts), rough.efficiency()
    model = rough.model(grid=grid, efficiency=efficiency)
    randoms, all_efficiencies = model.background, acquisition.scale * acquisition.norm.slab_sums(scanner)
    all_randoms = found.randoms(acquisition.norm.randoms_slab_sums(acquisition.singles, scanner))
    in_window = window.holds.reshape(tails.shape)
    single, ends = SingleScatter(scanner, mu.volume), open_ends(scanner, mu.volume)
    outside = np.reshape([end.scatter.slab_sums(all_efficiencies) for end in ends], (-1, *all_randoms.shape))
    sensitivity, modelled = model.sensitivity * (acquisition.scale / rough.scale), 0.0
    in_tissue = sensitivity * torch.from_numpy(resample(mu.volume, grid.shape, grid.affine).data > TISSUE_PER_CM)

    for _ in progress(range(_ROUNDS), "scatter"):
        image = last(aml(model, counts, 2, 14))
        activity, trues = Image(image.numpy(), grid.affine), max(float((image * sensitivity).sum()), 0.0)
        scatter = Scatter.simulated(scanner, single, activity)
        slabs = scatter.slab_sums(all_efficiencies)
        beyond = _OUTSIDE_SHARE * np.array([_uptake(image, in_tissue, end.slices) for end in ends])
        # The image has absorbed the scatter not yet modelled; trues and scatter together must explain the same counts.
        simulated = float((slabs + np.tensordot(beyond, outside, 1))[in_window].sum())
        balance = (trues + modelled) / max(trues + simulated, 1e-30) if trues else 0.0
        doubt = np.maximum(beyond, _uptake(image, in_tissue, slice(None)))
        tail_scale, beyond = fit_to_tails(
            *(part[tails] for part in (balance * slabs, found.overview, all_randoms)),
            outside=(outside[:, tails], balance * beyond, balance * doubt),
        )
        scatter, slabs = scatter.scaled(balance * tail_scale), slabs * (balance * tail_scale)
        for end, uptake, from_end in zip(ends, beyond, outside, strict=True):
            scatter, slabs = scatter.plus(end.scatter.scaled(uptake)), slabs + uptake * from_end
        before, modelled = modelled, float(slabs[in_window].sum())
        model = replace(model, background=rough.scattered(scatter).mul_(efficiency).add_(randoms))

    if sigma_mm := acquisition.timing_sigma_mm:
        scatter = scatter.timed(single, activity, sigma_mm)
    facts = {
        "ScatterFraction": [float(100 * slabs.sum() / max(slabs.sum() + max(trues + before - modelled, 0), 1e-30))],
        "ScatterTailScale": [float(tail_scale.mean())],
    }
    return replace(acquisition, scatter=scatter, facts=acquisition.facts | facts)


def _uptake(image: Tensor, weights: Tensor, slices: slice) -> float:
    """The weighted mean over some slices; not below 0."""
    return max(float((image * weights)[..., slices].sum() / (weights[..., slices].sum() + 1e-30)), 0.0)
