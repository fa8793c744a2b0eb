"""Estimating a scan's scatter, which depends on the image that it helps to correct."""

import logging
from dataclasses import replace

import numpy as np
import torch

from lowpet.acquisition.data import Acquisition
from lowpet.acquisition.listmode import Tally
from lowpet.corrections.attenuation import MuMap
from lowpet.corrections.scatter.estimate import Scatter, fit_to_tails
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.image.resample import resample
from lowpet.recon.em import last, osem
from lowpet.runtime.progress import progress
from lowpet.scanner.grid import Grid

log = logging.getLogger(__name__)

_ROUNDS = 3
_VOXEL_MM = 6.0
_FEWEST_COUNTS = 30_000  # in a subset, for voxels of that size


def with_scatter(acquisition: Acquisition, found: Tally, tails: np.ndarray) -> Acquisition:
    """Alternate a coarse reconstruction with scatter simulation, scaled to the prompts in the tails.

    `tails` marks the rays that miss the object.
    """
    mu = acquisition.mu
    assert mu is not None
    geometry, scanner, window = acquisition.geometry, acquisition.geometry.scanner, acquisition.geometry.window
    grid = Grid.around(scanner, geometry.grid.centre_mm, geometry.grid.radius_mm, _VOXEL_MM)
    rough = acquisition.rough()
    counts, efficiency = torch.from_numpy(rough.counts), rough.efficiency()
    model = rough.model(grid=grid, efficiency=efficiency)
    randoms, all_efficiencies = model.background, acquisition.norm.slab_sums(scanner)
    all_randoms = found.randoms(acquisition.norm.randoms_slab_sums(acquisition.singles, scanner))
    in_window = window.holds.reshape(tails.shape)
    single = SingleScatter(scanner, mu.volume)
    sensitivity, modelled = model.sensitivity * (acquisition.scale / rough.scale), 0.0

    for _ in progress(range(_ROUNDS), "scatter"):
        image = last(osem(model, counts, 2, 14, _FEWEST_COUNTS))
        activity = Image(image.numpy(), grid.affine)
        scatter = Scatter.simulated(scanner, single, activity)
        slabs = acquisition.scale * scatter.slab_sums(all_efficiencies)
        # The image has absorbed the scatter not yet modelled; trues and scatter together must explain the same counts.
        trues = float((image * sensitivity).sum())
        balance = (trues + modelled) / max(trues + slabs[in_window].sum(), 1e-30)
        by_slab = balance * fit_to_tails(*(part[tails] for part in (balance * slabs, found.overview, all_randoms)))
        scatter, slabs = scatter.scaled(by_slab), slabs * by_slab
        before, modelled = modelled, float(slabs[in_window].sum())
        model = replace(model, background=rough.scattered(scatter).mul_(efficiency).add_(randoms))

    _warn_if_misplaced(activity, mu)
    if sigma_mm := acquisition.timing_sigma_mm:
        scatter = scatter.timed(single, activity, sigma_mm)
    facts = {
        "ScatterFraction": [float(100 * slabs.sum() / max(slabs.sum() + max(trues + before - modelled, 0), 1e-30))],
        "ScatterTailScale": [float(by_slab.mean() / balance) if balance else 1.0],
    }
    return replace(acquisition, scatter=scatter, facts=acquisition.facts | facts)


def _warn_if_misplaced(activity: Image, mu: MuMap) -> None:
    in_air = activity.data[resample(mu.volume, activity.shape, activity.affine).data < 0.005].sum()
    if in_air > 0.2 * activity.data.sum():
        share = 100 * in_air / activity.data.sum()
        log.warning(
            "%.0f %% of the activity lies where the mu-map shows air; check that it belongs to this scan", share
        )
