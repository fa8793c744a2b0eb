"""Variance-reduced randoms: a crystal pair's expected randoms are x[i] * x[j], with one unknown for each crystal."""

import numpy as np

from lowpet.physics.scanner import Scanner

_ROUNDS = 30


def fit_singles(fan_sums: np.ndarray, scanner: Scanner) -> np.ndarray:
    """The maximum-likelihood x (rings, crystals), from the delayeds that touched each crystal.

    `pair_sums(x)` is then in measured counts, and sums to the delayeds over the whole sinogram.
    """
    rings = np.zeros((scanner.rings, scanner.rings))
    rings[*scanner.ring_pairs] = 1
    crystals = np.zeros((scanner.crystals, scanner.crystals))
    crystals[*scanner.bin_crystals] = crystals[*scanner.bin_crystals[::-1]] = 1
    x = (fan_sums > 0).astype(float)
    for _ in range(_ROUNDS):
        # Without the root, updating all crystals at once makes the scale oscillate.
        x = np.sqrt(x * fan_sums / np.maximum(rings @ x @ crystals, 1e-30))
    return x.astype(np.float32)
