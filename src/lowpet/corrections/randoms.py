"""Variance-reduced randoms: a crystal pair's expected randoms are x[i] * x[j], with one unknown for each crystal."""

from collections.abc import Callable

import numpy as np

_ROUNDS = 30


def fit_singles(fan_sums: np.ndarray, partners: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The maximum-likelihood x, from the delayeds that touched each crystal.

    `partners` sums values over the crystals that each is in coincidence with. The products are then in measured
    counts, and sum to the delayeds over all pairs.
    """
    x = (fan_sums > 0).astype(float)
    for _ in range(_ROUNDS):
        # Without the root, updating all crystals at once makes the scale oscillate.
        x = np.sqrt(x * fan_sums / np.maximum(partners(x), 1e-30))
    return x.astype(np.float32)
