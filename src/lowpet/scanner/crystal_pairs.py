"""Numba kernels over the pairs of any scanner's crystals."""

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from lowpet.scanner.rings import SLABS

NEVER, GEOMETRIC = -1, -2  # in `Pairs.start`: not in coincidence; no table, so the solid angle in a cylinder
Places = tuple[np.ndarray, np.ndarray, np.ndarray]  # Outline.tables


class Pairs(NamedTuple):
    """The detection efficiency of every pair of crystals. For i > j, in the modules a and b, it is

        crystal[i] * crystal[j] * table[a, b][i - first[a], j - first[b]]

    Where `start` is GEOMETRIC, cos^4 of the line's angle to the transaxial plane replaces the table. Where it is NEVER,
    the efficiency is 0.
    """

    crystals_mm: np.ndarray  # (crystals, 3) float32
    crystal: np.ndarray  # float32
    module: np.ndarray  # int32; a module's crystals follow one another
    first: np.ndarray  # int32: the first crystal of each module, and then their number
    start: np.ndarray  # (modules, modules) int32, lower triangle: where the table starts in `values`
    values: np.ndarray  # float32 tables, each with a row for every crystal of the first module


@njit(cache=True, fastmath=True, inline="always", error_model="numpy")
def _geometric(mm: np.ndarray, i: int, j: int) -> np.float32:
    across = (mm[i, 0] - mm[j, 0]) ** 2 + (mm[i, 1] - mm[j, 1]) ** 2
    return (across / (across + (mm[i, 2] - mm[j, 2]) ** 2 + np.float32(1e-6))) ** 2


@njit(cache=True, inline="always")
def _bin(cell: np.ndarray, rays: np.ndarray, height: np.ndarray, i: int, j: int) -> int:
    """Return a pair's index in the flattened overview, which is negative outside the field of view."""
    return rays[cell[i], cell[j]] * SLABS + min(np.int32(height[i] + height[j]), SLABS - 1)


@njit(cache=True, fastmath=True, parallel=True)
def efficiencies(pairs: Pairs, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """(events,): the efficiency that `Pairs` defines, for crystals given in either order."""
    mm, crystal, module, first, starts, values = pairs
    out = np.empty(len(firsts), np.float32)
    for n in prange(len(out)):
        i, j = max(firsts[n], seconds[n]), min(firsts[n], seconds[n])
        a, b = module[i], module[j]
        start, value = starts[a, b], np.float32(0)
        if start >= 0:
            value = values[start + (i - first[a]) * (first[b + 1] - first[b]) + j - first[b]]
        elif start == GEOMETRIC:
            value = _geometric(mm, i, j)
        out[n] = value * crystal[i] * crystal[j]
    return out


@njit(cache=True, nogil=True)
def overview_bins(places: Places, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """(events,): each pair's index in the flattened (views, radial bins, slabs), or a negative one outside it."""
    cell, rays, height = places
    out = np.empty(len(firsts), np.int32)
    for n in range(len(out)):
        out[n] = _bin(cell, rays, height, firsts[n], seconds[n])
    return out


@njit(cache=True, fastmath=True, nogil=True)
def listed(
    pairs: Pairs, places: Places, wanted: np.ndarray, begin: int, stride: int, most: int
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """List one in `stride` of the pairs that can count on the `wanted` rays, from first crystal `begin` on.

    It stops once it has `most` pairs. Returns the crystal to go on from, and the pairs' first crystals, second crystals
    and overview bins.
    """
    _, _, module, first, starts, values = pairs
    cell, rays, height = places
    firsts, seconds = np.empty(most + len(module), np.uint32), np.empty(most + len(module), np.uint32)
    bins, count, i = np.empty(most + len(module), np.int32), 0, begin
    while i < len(module) and count < most:
        a, j = module[i], (i * 2654435761 >> 7) % stride
        for b in range(a + 1):
            start, end = starts[a, b], min(first[b + 1], i)
            if start == NEVER:
                j += max(end - j + stride - 1, 0) // stride * stride
            row = start + (i - first[a]) * (first[b + 1] - first[b]) - first[b]
            while j < end:
                place = _bin(cell, rays, height, i, j)
                firsts[count], seconds[count], bins[count] = i, j, place
                if place >= 0 and wanted[place // SLABS] and (start < 0 or values[row + j] > 0):
                    count += 1
                j += stride
        i += 1
    return i, firsts[:count], seconds[:count], bins[:count]


@njit(cache=True, nogil=True)
def add_up(bins: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(bins)):
        out[bins[n]] += values[n]


@njit(cache=True, nogil=True)
def add_products(
    bins: np.ndarray, firsts: np.ndarray, seconds: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for n in range(len(bins)):
        out[bins[n]] += values[firsts[n]] * values[seconds[n]]


@njit(cache=True, fastmath=True, nogil=True)
def add_partners(pairs: Pairs, modules: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """For these (n, 2) pairs of modules, add to each crystal the x of those with which its table is not zero."""
    _, _, _, first, starts, values = pairs
    for a, b in modules:
        others, sums = x[first[b] : first[b + 1]], out[first[b] : first[b + 1]]
        for i in range(first[a], first[a + 1]):
            row, own, total = values[starts[a, b] + (i - first[a]) * len(others) :], x[i], np.float32(0)
            for j in range(min(len(others), i - first[b])):
                counts = np.float32(row[j] > 0)
                total += counts * others[j]
                sums[j] += counts * own
            out[i] += total


@njit(cache=True, nogil=True)
def ordered(bins: np.ndarray, count: int) -> np.ndarray:
    """Return the stable argsort of values below `count`, by counting sort."""
    starts = np.zeros(count + 1, np.int64)
    for place in bins:
        starts[place + 1] += 1
    starts, order = np.cumsum(starts), np.empty(len(bins), np.uint32)
    for n, place in enumerate(bins):
        order[starts[place]] = n
        starts[place] += 1
    return order
