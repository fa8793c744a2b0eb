"""Variance-reduced randoms: a crystal pair's expected randoms are x[i] * x[j], with one unknown for each crystal."""

from collections.abc import Callable

import numpy as np

_ROUNDS = 30


def fit_singles(fan_sums: np.ndarray, partners: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Fit x to the delayeds by Poisson maximum likelihood (after Hogg et al. 2001).

    `fan_sums` F counts the delayeds that touched each crystal, and `partners` P sums an array of that shape over the
    crystals that each is in coincidence with. The solution has x * P(x) = F, which 30 rounds approach:

        x <- sqrt(x * F / P(x))

    The result has the shape of F, and is 0 where F is. It is not a singles rate: x[i] * x[j] is in measured counts,
    needs no norm, and sums over all pairs to the number of delayeds.
    """
    x = (fan_sums > 0).astype(float)
    for _ in range(_ROUNDS):
        # Without the root, updating all crystals at once makes the scale oscillate.
        x = np.sqrt(x * fan_sums / np.maximum(partners(x), 1e-30))
    return x.astype(np.float32)
