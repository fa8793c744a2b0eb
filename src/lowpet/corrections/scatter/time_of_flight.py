"""Scatter at single events, and its spread over the time-of-flight bins (Watson 2007)."""

import numpy as np
from numba import njit, prange

TOF_STEPS = 33  # at which a profile is held, evenly over TOF_REACH to either side
TOF_REACH = 1.1  # scanner radii
_ONE = np.float32(1)


@njit(cache=True, fastmath=True, inline="always")
def _between(place: float, last: int) -> tuple[int, np.float32]:
    low = min(int(place), last - 1)
    return low, np.float32(place) - np.float32(low)


@njit(cache=True, fastmath=True, parallel=True)
def interpolated(
    table: np.ndarray, nodes: np.ndarray, events: tuple[np.ndarray, np.ndarray, np.ndarray], bins: np.ndarray
) -> np.ndarray:
    """Linearly, in a table of (ring, crystal, ring, crystal, step). `nodes` are Outline.nodes. `bins` has a step,
    which may be fractional, and a factor for each row of the events' Timing."""
    first, second, timing = events
    rings, crystals = table.shape[:2]
    out = np.empty(len(first), np.float32)
    for n in prange(len(out)):
        a, b, total = first[n], second[n], np.float32(0)
        ring_a, up_a = _between(nodes[a, 0] * (rings - 1), rings - 1)
        ring_b, up_b = _between(nodes[b, 0] * (rings - 1), rings - 1)
        turn_a, on_a = _between(nodes[a, 1] * crystals, crystals)
        turn_b, on_b = _between(nodes[b, 1] * crystals, crystals)
        step, late = _between(bins[timing[n], 0], table.shape[4] - 1)
        for i in range(4):
            weight = (up_a if i & 1 else _ONE - up_a) * (on_a if i & 2 else _ONE - on_a)
            ra, ca = ring_a + (i & 1), turn_a + (i >> 1)
            ca = 0 if ca == crystals else ca
            for j in range(4):
                rb, cb = ring_b + (j & 1), turn_b + (j >> 1)
                cb = 0 if cb == crystals else cb
                early = table[ra, ca, rb, cb, step]
                value = early + late * (table[ra, ca, rb, cb, step + 1] - early)
                total += weight * (up_b if j & 1 else _ONE - up_b) * (on_b if j & 2 else _ONE - on_b) * value
        out[n] = total * bins[timing[n], 1]
    return out
