"""Splitting one scan's counts into two that are independent."""

from dataclasses import replace

import numpy as np

from lowpet.acquisition.data import Acquisition


def split_counts(counts: np.ndarray, share: float, seed: int | list[int]) -> np.ndarray:
    """Thin counts of any shape: kept ~ Binomial(counts, share).

    If the counts are Poisson with mean m, then kept and counts - kept are independent and Poisson, with means share * m
    and (1 - share) * m. In a list of events, (events, 1, 1), each row is kept or dropped whole, whatever its weight.
    """
    rng, kept = np.random.default_rng(seed), np.zeros_like(counts)
    if counts.shape[-2:] == (1, 1):
        return np.asarray(counts * (rng.random(counts.shape) < share))
    where = np.flatnonzero(counts != 0)
    kept.ravel()[where] = rng.binomial(counts.ravel()[where].astype(np.int64), share)
    return kept


def halves(scan: Acquisition, seed: int) -> list[Acquisition]:
    """Split a scan into two of half the length. Each gets half of the whole scan's estimated randoms and scatter."""
    first, facts = split_counts(scan.counts, 0.5, seed), scan.facts | {"Prompts": [scan.facts["Prompts"][0] / 2]}
    half = replace(scan, scale=scan.scale / 2, singles=scan.singles * np.float32(0.5**0.5), facts=facts)
    return [replace(half, counts=counts) for counts in (first, scan.counts - first)]
