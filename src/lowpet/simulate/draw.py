"""Drawing a sample of a measured scan's events, as a shorter scan would have given them."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from lowpet.errors import InputError
from lowpet.physics.histogram import TAG

_MOST_COPIES = 10.0  # on average, of one event


@njit(cache=True, inline="always")
def _uniform(key: np.uint64, position: int) -> float:
    """SplitMix64 of the event's position, so that the draw does not depend on how the file is read."""
    z = key + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@njit(cache=True, nogil=True)
def _copies(words: np.ndarray, first: int, keys: np.ndarray, pool: tuple[float, float], cdf: np.ndarray) -> np.ndarray:
    copies = np.zeros(len(words), np.uint8)
    for n in range(len(words)):
        chance, place = _uniform(keys[0], first + n), _uniform(keys[1], first + n)
        count = 0
        for level in cdf:
            count += chance >= level
        copies[n] = 1 if words[n] >= TAG else count * (pool[0] <= place) * (place < pool[1])
    return copies


@dataclass(frozen=True)
class Draw:
    """On average `fraction` of a scan's events, prompts and delayeds alike. Tags are all kept.

    With `replace` it is a bootstrap, in which each event comes a Poisson number of times; without, a thinning.
    Every event has a random place in [0, 1), fixed by `pool_seed`, and only those inside `pool` can be drawn:
    draws from pools that do not overlap share no event.
    """

    fraction: float
    seed: int
    replace: bool = False
    pool: tuple[float, float] = (0.0, 1.0)
    pool_seed: int = 0

    def __post_init__(self) -> None:
        most = (self.pool[1] - self.pool[0]) * (_MOST_COPIES if self.replace else 1)
        if not 0 < self.fraction <= most * (1 + 1e-9):
            raise InputError(
                f"cannot draw {100 * self.fraction:.4g} % of the events, only up to {100 * most:.4g} %; "
                "choose a lower count level"
            )

    def __call__(self, words: np.ndarray, first: int) -> np.ndarray:
        """The sample of a chunk whose first word is at position `first` in the file."""
        rate = self.fraction / (self.pool[1] - self.pool[0])
        cdf = np.array([1 - rate])
        if self.replace:
            cdf = np.cumsum(np.exp(-rate) * np.cumprod(np.append(1, rate / np.arange(1, 60))))
        keys = [
            np.random.SeedSequence(pair).generate_state(1, np.uint64)[0]
            for pair in ([self.seed, 0], [self.pool_seed, 1])
        ]
        return np.repeat(words, _copies(words, first, np.array(keys), self.pool, cdf[cdf < 1 - 1e-12]))
