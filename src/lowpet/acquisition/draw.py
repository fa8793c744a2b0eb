"""Drawing a sample of a measured scan's events, as a shorter scan would have given them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from lowpet.runtime.errors import InputError

TAG = 1 << 31  # words from here up are not events
_MOST_COPIES = 10.0  # on average, of one event
_BLOCK = 4096  # words whose random numbers stay in the cache together
_ONE = 1 << 53  # random numbers are integers below this


@njit(cache=True, inline="always")
def _uniform(key: np.uint64, position: int) -> np.int64:
    """Hash an event's position by SplitMix64 (Steele et al. 2014), so that no draw depends on how a file is read."""
    z = key + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))


@njit(cache=True, nogil=True)
def _drawn(words: np.ndarray, first: int, keys: np.ndarray, pool: np.ndarray, cdf: np.ndarray) -> np.ndarray:
    """Repeat each word as often as it is drawn. Each step has a loop of its own, so only the last needs a branch."""
    expected = int(len(words) * ((_ONE - cdf).sum() / _ONE + 0.02))
    out, total = np.empty(expected + 2 * _BLOCK * len(cdf), np.uint32), 0
    chances, kept = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.uint32)
    (key, pool_key), (low, high), least = keys, pool, cdf[0]
    for begin in range(0, len(words), _BLOCK):
        block, count = words[begin : begin + _BLOCK], 0
        for n in range(len(block)):
            chance, place = _uniform(key, first + begin + n), _uniform(pool_key, first + begin + n)
            chances[n] = _ONE if block[n] >= TAG else chance if (low <= place) & (place < high) else -1
        for n in range(len(block)):
            kept[np.uint32(count)] = n
            count += chances[n] >= least
        if total + count * len(cdf) > len(out):
            out = np.concatenate((out, out))
        for n in kept[:count]:
            out[total], total = block[n], total + 1
            for level in cdf[1:]:
                if not level <= chances[n] < _ONE:
                    break
                out[total], total = block[n], total + 1
    return out[:total]


@dataclass(frozen=True)
class Draw:
    """A random sample that holds, on average, `fraction` of a scan's prompts and delayeds, and all of its tags.

    Every event has a random place in [0, 1), fixed by `pool_seed`, and only those inside `pool` can be drawn, so draws
    from pools that do not overlap share no event. With p = fraction / (the pool's length), each comes

        Bernoulli(p) times    without `replace`: thinning, which keeps the counts Poisson
        Poisson(p) times      with `replace`: a bootstrap (after Markiewicz et al. 2016)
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

    @cached_property
    def _tables(self) -> tuple[np.ndarray, ...]:
        """The two keys, the pool, and the chances that an event comes at most 0, 1, 2, ... times."""
        rate = self.fraction / (self.pool[1] - self.pool[0])
        cdf = np.array([max(1 - rate, 0)])
        if self.replace:
            cdf = np.cumsum(np.exp(-rate) * np.cumprod(np.append(1, rate / np.arange(1, 60))))
        seeds = [self.seed, 0], [self.pool_seed, 1]
        keys = np.concatenate([np.random.SeedSequence(pair).generate_state(1, np.uint64) for pair in seeds])
        shares = np.array(self.pool), cdf[: max(np.count_nonzero(cdf < 1 - 1e-12), 1)]
        return keys, *(np.ceil(each * _ONE).astype(np.int64) for each in shares)

    def __call__(self, words: np.ndarray, first: int) -> np.ndarray:
        """Sample a chunk of uint32 words, keeping their order. Its first word is at position `first` in the file."""
        return _drawn(words, first, *self._tables)
