"""For each voxel, a weight on each of its neighbours, from how alike a guide image is there.

The flat image is cut into blocks of WIDTH voxels, and only those that touch a mask have weights: one byte for each
voxel and neighbour, so that a sum over the neighbours is a run of vector operations.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numba import njit, prange

from lowpet.runtime.simd import WIDTH, load, load_bytes, splat, store


@njit(cache=True, fastmath=True, nogil=True)
def _choose(
    guide: np.ndarray,
    mask: np.ndarray,
    start: int,
    offsets: np.ndarray,
    rises: np.ndarray,
    depth: int,
    patch: np.ndarray,
    count: int,
    per_square: float,
    out: np.ndarray,
) -> None:
    """Write the weights of one block of voxels to `out`, (neighbours, WIDTH), as `Neighbours.alike` defines them."""
    taps, far = len(offsets), np.float32(1e30)
    distances, minus = np.empty(taps * WIDTH, np.float32), splat(-1)
    table, heights = distances.reshape(taps, WIDTH), (start + np.arange(WIDTH)) % depth
    for tap in range(taps):
        total = splat(0)
        for place in patch:
            difference = load(guide, start + place) + minus * load(guide, start + place + offsets[tap])
            total += difference * difference
        store(distances, tap * WIDTH, total)
        for lane in range(WIDTH):
            inside = mask[start + lane] & mask[start + lane + offsets[tap]] & (0 <= heights[lane] + rises[tap] < depth)
            table[tap, lane] = table[tap, lane] if inside else far
    # As integers, distances keep their order. With the tap in their last bits all differ; the nearer of equals wins.
    keys = distances.view(np.int32).reshape(taps, WIDTH).copy()
    for tap in range(taps):
        for lane in range(WIDTH):
            keys[tap, lane] = keys[tap, lane] & ~127 | tap
    limits, trials, below = np.zeros(WIDTH, np.int32), np.empty(WIDTH, np.int32), np.empty(WIDTH, np.float32)
    for bit in range(30, -1, -1):  # the greatest limit with at most `count` keys below it
        for lane in range(WIDTH):
            trials[lane], below[lane] = limits[lane] | 1 << bit, 0
        for tap in range(taps):
            for lane in range(WIDTH):
                below[lane] += np.float32(keys[tap, lane] < trials[lane])
        for lane in range(WIDTH):
            limits[lane] = trials[lane] if below[lane] <= count else limits[lane]
    for tap in range(taps):
        for lane in range(WIDTH):
            if keys[tap, lane] < limits[lane] and table[tap, lane] < far:
                out[tap, lane] = np.uint8(127.5 * np.exp(-per_square * table[tap, lane]))


@njit(cache=True, parallel=True)
def _choose_all(
    guide: np.ndarray,
    mask: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    rises: np.ndarray,
    depth: int,
    patch: np.ndarray,
    count: int,
    per_square: float,
    out: np.ndarray,
) -> None:
    for block in prange(len(starts)):
        _choose(guide, mask, starts[block], offsets, rises, depth, patch, count, per_square, out[block])


@njit(cache=True, parallel=True)
def _transposed(weights: np.ndarray, starts: np.ndarray, offsets: np.ndarray, opposite: np.ndarray) -> np.ndarray:
    block_at = np.full((starts.max() + offsets.max()) // WIDTH + 3, -1)
    block_at[starts // WIDTH] = np.arange(len(starts))
    out = np.zeros_like(weights)
    for block in prange(len(starts)):
        for tap in range(len(offsets)):
            number, shift = divmod(starts[block] + offsets[tap], WIDTH)
            first, second = block_at[number], block_at[number + 1]
            for lane in range(WIDTH - shift if first >= 0 else 0):
                out[block, tap, lane] = weights[first, opposite[tap], shift + lane]
            for lane in range(shift if second >= 0 else 0):
                out[block, tap, WIDTH - shift + lane] = weights[second, opposite[tap], lane]
    return out


@njit(cache=True, fastmath=True, parallel=True)
def _sums(image: np.ndarray, starts: np.ndarray, offsets: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    taps = len(offsets)
    for block in prange(len(starts)):
        even = odd = splat(0)
        at, start = np.int64(block) * taps * WIDTH, starts[block]
        for tap in range(0, taps - 1, 2):
            even += load_bytes(weights, at + tap * WIDTH) * load(image, start + offsets[tap])
            odd += load_bytes(weights, at + (tap + 1) * WIDTH) * load(image, start + offsets[tap + 1])
        if taps % 2:
            even += load_bytes(weights, at + (taps - 1) * WIDTH) * load(image, start + offsets[taps - 1])
        store(out, start, even + odd)


def _cube(radius: int) -> np.ndarray:
    """(n, 3) steps, the shortest first."""
    steps = np.indices([2 * radius + 1] * 3).reshape(3, -1).T - radius
    return np.asarray(steps[np.argsort((steps**2).sum(axis=1), kind="stable")])


@dataclass(frozen=True, eq=False)
class Neighbours:
    """A sparse matrix w[j, l] of weights between voxel j and its neighbours l, for priors and for kernel EM."""

    FULL = 127  # the byte for a weight of 1

    mask: np.ndarray  # the voxels that have neighbours, and that are neighbours
    starts: np.ndarray  # (blocks,): where each block starts in the flat image
    offsets: np.ndarray  # (neighbours,): the step from a voxel to each neighbour in the flat image
    weights: np.ndarray  # (blocks, neighbours, WIDTH) uint8

    @classmethod
    def most_similar(
        cls,
        guide: np.ndarray,
        mask: np.ndarray,
        count: int,
        radius: int = 1,
        patch_radius: int = 0,
        sigma: float = np.inf,
        itself: bool = False,
    ) -> Neighbours:
        """Choose for each voxel the `count` neighbours at which the guide is most like its own.

            w[j, l] = FULL * exp(-d[j, l]^2 / (2 sigma^2))

        Here d is the RMS difference between the guide's patches around j and l, and w is stored as a whole number. The
        defaults give the equal weights of Bowsher et al. 2004; patches and a finite `sigma` give the kernel of Wang and
        Qi 2015. In general w is not symmetric.

        `guide` and `mask` are (x, y, z). Neighbours lie in the mask, in a cube of `radius` voxels (at most 2), which
        includes its centre if `itself` is set.
        """
        _, rows, depth = guide.shape
        steps, strides = _cube(radius)[1 - itself :], np.array([rows * depth, depth, 1])
        offsets, patch = steps @ strides, _cube(patch_radius) @ strides
        # Nothing may reach round to another row, or beyond the image's memory.
        reach, inner = -(-(offsets.max() + patch.max()) // WIDTH) * WIDTH, np.zeros(guide.shape, bool)
        inner[:, radius:-radius] = mask[:, radius:-radius]
        inner.ravel()[:reach] = inner.ravel()[max(guide.size // WIDTH * WIDTH - reach, 0) :] = False
        starts = np.unique(np.flatnonzero(inner) // WIDTH) * WIDTH
        weights, flat = np.zeros((len(starts), len(steps), WIDTH), np.uint8), guide.astype(np.float32).ravel()
        per_square = 1 / (2 * sigma**2 * len(patch))
        _choose_all(flat, inner.ravel(), starts, offsets, steps[:, 2].copy(), depth, patch, count, per_square, weights)
        return cls(inner, starts, offsets, weights)

    def transposed(self) -> Neighbours:
        """Return the matrix w[l, j]."""
        opposite = (self.offsets[:, None] == -self.offsets).argmax(axis=1)
        if len(self.starts) == 0:
            return self
        return replace(self, weights=_transposed(self.weights, self.starts, self.offsets, opposite))

    def sums(self, image: np.ndarray) -> np.ndarray:
        """Return out[j] = sum_l w[j, l] image[l], as (x, y, z). The weights are the bytes, not divided by FULL."""
        out = np.zeros(image.shape, np.float32)
        self.sums_into(image, out)
        return out

    def sums_into(self, image: np.ndarray, out: np.ndarray) -> None:
        """Write `sums` into `out`. Voxels outside the blocks are left as they are."""
        _sums(np.ascontiguousarray(image).ravel(), self.starts, self.offsets, self.weights.ravel(), out.ravel())

    @cached_property
    def totals(self) -> np.ndarray:
        """(x, y, z): the sum of each voxel's weights, in bytes."""
        return self.sums(np.ones(self.mask.shape, np.float32))
