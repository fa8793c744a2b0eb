"""Estimating a scan's scatter, which depends on the image that it helps to correct."""

from dataclasses import replace

import numpy as np
import torch

from lowpet.acquisition.data import Acquisition
from lowpet.acquisition.listmode import EventCounts
from lowpet.corrections.scatter.estimate import OUTSIDE_SHARE, Scatter, fit_to_tails
from lowpet.corrections.scatter.outside import scatter_from_outside
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.recon.aml import aml
from lowpet.recon.em import last
from lowpet.runtime.progress import progress
from lowpet.scanner.grid import Grid

_ROUNDS = 3
_VOXEL_MM = 6.0


def with_scatter(acquisition: Acquisition, found: EventCounts, tails: np.ndarray) -> Acquisition:
    """Alternate a coarse reconstruction with scatter simulation, scaled to the prompts in the tails.

    `tails` marks the rays that miss the object. Where the body runs past the scanner, the tails also give the
    activity beyond.
    """
    mu = acquisition.mu
    assert mu is not None
    geometry, scanner, window = acquisition.geometry, acquisition.geometry.scanner, acquisition.geometry.window
    grid = Grid.around(scanner, geometry.grid.centre_mm, geometry.grid.radius_mm, _VOXEL_MM)
    rough = acquisition.subsampled()
    counts, efficiency = torch.from_numpy(rough.counts), rough.efficiency()
    model = rough.model(grid=grid, efficiency=efficiency)
    randoms, all_efficiencies = model.background, acquisition.scale * acquisition.norm.slab_sums(scanner)
    all_randoms = found.randoms(acquisition.norm.randoms_slab_sums(acquisition.singles, scanner))
    in_window = window.holds.reshape(tails.shape)
    single = SingleScatter(scanner, mu.volume)
    sensitivity, modelled = model.sensitivity * (acquisition.scale / rough.scale), 0.0
    ends, outside = list[Scatter](), np.empty((0, *all_randoms.shape))

    for number in progress(range(_ROUNDS), "scatter"):
        image = last(aml(model, counts, 2, 14))
        activity, trues = Image(image.numpy(), grid.affine), max(float((image * sensitivity).sum()), 0.0)
        scatter = Scatter.simulated(scanner, single, activity)
        slabs = scatter.slab_sums(all_efficiencies)
        if number == 1:  # the first image that is corrected for scatter; the tails set the amount in later rounds
            ends = scatter_from_outside(scanner, mu.volume, activity)
            outside = np.reshape([end.slab_sums(all_efficiencies) for end in ends], (-1, *slabs.shape))
        # The image has absorbed the scatter not yet modelled; trues and scatter together must explain the same counts.
        simulated = float((slabs + OUTSIDE_SHARE * outside.sum(axis=0))[in_window].sum())
        balance = (trues + modelled) / (trues + simulated) if trues else 0.0
        by_slab, by_end = fit_to_tails(
            balance * slabs[tails], balance * outside[:, tails], found.coarse_sinogram[tails], all_randoms[tails]
        )
        scatter, slabs = scatter.scaled(balance * by_slab), slabs * (balance * by_slab)
        for end, from_end, factor in zip(ends, outside, balance * by_end, strict=True):
            scatter, slabs = scatter.plus(end.scaled(factor)), slabs + factor * from_end
        before, modelled = modelled, float(slabs[in_window].sum())
        model = replace(model, background=rough.scattered(scatter).mul_(efficiency).add_(randoms))

    if sigma_mm := acquisition.timing_sigma_mm:
        scatter = scatter.timed(single, activity, sigma_mm)
    facts = {
        "ScatterFraction": [float(100 * slabs.sum() / max(slabs.sum() + max(trues + before - modelled, 0), 1e-30))],
        "ScatterTailScale": [float(by_slab.mean())],
    }
    return replace(acquisition, scatter=scatter, facts=acquisition.facts | facts)
