"""Poisson realisations of a phantom's scan."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numba import njit, prange

from lowpet.acquisition.data import Sinograms
from lowpet.corrections.attenuation import MuMap
from lowpet.corrections.norm import Norm
from lowpet.corrections.pair_sums import slab_pair_sums
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.runtime.tensors import as_tensor
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.rings import MMR, Scanner
from lowpet.simulate import BLUR_MM, FULL_COUNTS

RANDOMS_SHARE, SCATTER_SHARE = 0.26, 0.28  # of the prompts, over the whole sinogram
_CRYSTAL_SPREAD = 0.05


@njit(cache=True, parallel=True)
def _poisson(means: np.ndarray, seeds: np.ndarray) -> None:
    """Replace each mean by a Poisson draw. Each row has its own seed, so the result does not depend on the threads."""
    for row in prange(len(means)):
        np.random.seed(seeds[row])  # noqa: NPY002
        for n in range(means.shape[1]):
            mean = means[row, n]
            if mean > 10:
                means[row, n] = np.random.poisson(mean)  # noqa: NPY002
                continue
            left, count = np.random.random(), 0  # noqa: NPY002
            if left >= 1 - mean:  # else below exp(-mean) for certain
                chance = np.exp(-np.float64(mean))
                while left >= chance > 0:
                    left, count = left - chance, count + 1
                    chance *= mean / count
            means[row, n] = count


def poisson(means: np.ndarray, seed: int) -> np.ndarray:
    """Draw independent Poisson counts with these means, as float32 of the same shape."""
    counts = np.array(means, np.float32, order="C")
    _poisson(counts.reshape(len(counts), -1), np.random.SeedSequence(seed).generate_state(len(counts)))
    return counts


def count_shares(counts: float, reduce: Literal["time", "dose"]) -> tuple[float, float, float]:
    """Return the fractions of `counts` prompts that are trues, scatter and randoms.

    A shorter scan keeps the fractions of the full one (da Costa-Luis 2021, chapter 3). At a lower dose, trues and
    scatter go with the relative activity a, and randoms with its square. With r = RANDOMS_SHARE, a solves

        r a^2 + (1 - r) a = counts / FULL_COUNTS
    """
    randoms = RANDOMS_SHARE
    if reduce == "dose":
        activity = float(np.roots([RANDOMS_SHARE, 1 - RANDOMS_SHARE, -counts / FULL_COUNTS]).real.max())
        randoms = RANDOMS_SHARE * activity / (RANDOMS_SHARE * activity + 1 - RANDOMS_SHARE)
    scatter = (1 - randoms) * SCATTER_SHARE / (1 - RANDOMS_SHARE)
    return 1 - randoms - scatter, scatter, randoms


def uneven_norm(scanner: Scanner) -> Norm:
    """Make an ideal norm whose crystals vary with a standard deviation of 5 %, in the same way for all subjects."""
    ideal = Norm.ideal(scanner)
    factors = np.random.default_rng(0).normal(1, _CRYSTAL_SPREAD, ideal.crystal.shape)
    return replace(ideal, crystal=(ideal.crystal * factors).astype(np.float32))


def simulated_facts(counts: float, scatter: float, randoms: float) -> dict[str, Any]:
    """Make the sidecar's entries, from the fractions of the prompts that are scatter and randoms."""
    fractions = {"RandomsFraction": [100 * randoms], "ScatterFraction": [100 * scatter / (1 - randoms)]}
    return {"Prompts": [counts], **fractions, "Simulated": True}


def expected_scan(
    pet: Image,
    mu: Image,
    counts: float,
    reduce: Literal["time", "dose"] = "time",
    blur_mm: float = BLUR_MM,
    scanner: Scanner = MMR,
) -> Sinograms:
    """Compute the noise-free scan of a phantom on a scanner grid, with `counts` prompts in the whole sinogram.

        expected = scale * norm * attenuation * project(psf(pet)) + randoms + scatter

    `mu` is in 1/cm, and `blur_mm` is the PSF's FWHM. Randoms follow the crystals' efficiencies and scatter comes from
    single-scatter simulation; each term is scaled to its part of `count_shares`. The result's counts are (views, width,
    planes), for the rays that cross the grid.
    """
    geometry = Geometry.of(pet, scanner)
    activity, grid = geometry.to_array(pet), geometry.grid
    norm, mu_map = uneven_norm(scanner), MuMap(grid, geometry.to_array(mu))
    trues_share, scatter_share, randoms_share = count_shares(counts, reduce)

    unit = Sinograms(geometry=geometry, counts=np.empty(0), scale=1.0, norm=norm, singles=norm.crystal, mu=mu_map)
    expected = unit.model(blur_mm).forward(as_tensor(activity))
    scale = trues_share * counts / float(expected.numpy().sum(dtype=float))  # torch's sum depends on the threads
    singles = norm.crystal * np.float32(np.sqrt(randoms_share * counts / slab_pair_sums(norm.crystal, scanner).sum()))
    scatter = Scatter.simulated(scanner, SingleScatter(scanner, mu_map.volume), Image(activity, grid.affine))
    scatter = scatter.scaled(scatter_share * counts / (scale * scatter.slab_sums(norm.slab_sums(scanner)).sum()))
    facts = pet.facts | simulated_facts(counts, scatter_share, randoms_share)
    scan = replace(unit, scale=scale, singles=singles, scatter=scatter, facts=facts)
    return replace(scan, counts=expected.mul_(scale).add_(scan.background(scan.efficiency())).numpy())


def realisation(expected: Sinograms, seed: int) -> Sinograms:
    """Draw one noisy scan, counts ~ Poisson(expected). Its model keeps the true randoms and scatter."""
    return replace(expected, counts=poisson(expected.counts, seed))
