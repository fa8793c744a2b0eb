"""Splitting one scan's counts into two that are independent."""

from dataclasses import replace

import numpy as np

from lowpet.acquisition.data import Acquisition


def split_counts(counts: np.ndarray, share: float, seed: int | list[int]) -> np.ndarray:
    """Each count is kept with this chance. In a list of events, each row is one count whatever its weight."""
    rng, kept = np.random.default_rng(seed), np.zeros_like(counts)
    if counts.shape[-2:] == (1, 1):
        return np.asarray(counts * (rng.random(counts.shape) < share))
    where = np.flatnonzero(counts != 0)
    kept.ravel()[where] = rng.binomial(counts.ravel()[where].astype(np.int64), share)
    return kept


def halves(scan: Acquisition, seed: int) -> list[Acquisition]:
    """Two scans of half the length, with the whole one's estimates of randoms and scatter."""
    first, facts = split_counts(scan.counts, 0.5, seed), scan.facts | {"Prompts": [scan.facts["Prompts"][0] / 2]}
    half = replace(scan, scale=scan.scale / 2, singles=scan.singles * np.float32(0.5**0.5), facts=facts)
    return [replace(half, counts=counts) for counts in (first, scan.counts - first)]
