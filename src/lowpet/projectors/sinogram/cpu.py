"""Numba kernels for Joseph's method (Joseph 1982) along a RayTable. Every inner loop is a multiply-add along z.

    out[ray, segment, z] = step_mm * sum_k image(x[k], y[k], z + 2 * span * segment * t[k])

Linear interpolation in z needs two neighbouring loads for each result. The kernels load once, feed two sums with
weights f and 1 - f, and shift one sum by a slice at the end. Segments +s and -s share their weights.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from lowpet.runtime.simd import WIDTH, advance, aligned_zeros, load, prefetch, splat, store
from lowpet.scanner.rings import Scanner

FORWARD, ADJOINT, RATIO = range(3)
SMALLEST_EXPECTED = 1e-12  # counts; keeps measured / expected finite
_BLOCK = 32  # steps whose columns stay in the first-level cache together
_FEW = 14  # planes with counts, up to which one at a time is quicker than all at once
_ONE = np.float32(1)

Span = tuple[np.ndarray, int]  # a sinogram as flat memory, and the distance between its views


class Axial(NamedTuple):
    """Sizes along z, in slices."""

    segments: np.ndarray  # Scanner.segments
    shift: float  # how far segment 1 rises from one end of a chord to the other
    column: int  # stored length of an image column, with at least one zero at its end
    gap: int  # zeros between blended columns: a plane's one line overshoots the end rings by up to half a span
    margin: int  # zeros on each side of a segment's row

    @classmethod
    def of(cls, scanner: Scanner) -> Axial:
        def round_up(n: int, to: int) -> int:
            return -(-int(n) // to) * to

        reach = scanner.span * scanner.segments[-1, 0]
        column, gap = round_up(scanner.slices + 1, WIDTH), round_up(scanner.span // 2 + 2, 16)
        return cls(scanner.segments, 2.0 * scanner.span, column, gap, round_up(max(reach + 2, WIDTH), 16))


@njit(cache=True, fastmath=True, inline="always")
def _columns(walk: np.ndarray, line: np.ndarray, k: int, column: int) -> tuple[np.int64, np.int64, np.float32]:
    """Where the two image columns of step k start, and the weight of the second."""
    u = line[0] + np.float32(k) * line[1]
    whole = np.int32(u)
    first = np.int64(walk[1] + k * walk[2] + whole * walk[3]) * column
    return first, first + np.int64(walk[3]) * column, u - np.float32(whole)


@njit(cache=True, fastmath=True, inline="always")
def _shifts(line: np.ndarray, begin: int, axial: Axial, whole: np.ndarray, part: np.ndarray) -> None:
    """Write the axial shifts of one block of steps in each positive segment, as whole slices and a fraction."""
    for s in range(len(whole)):
        rate = np.float32(axial.shift * (s + 1))
        for k in range(_BLOCK):
            shift = rate * (line[2] + np.float32(begin + k) * line[3])
            below = np.floor(shift)
            whole[s, k] = np.int32(below)
            part[s, 0, k], part[s, 1, k] = shift - below, _ONE - (shift - below)


@njit(cache=True, fastmath=True, inline="always")
def _forward_ray(
    image: np.ndarray,
    walk: np.ndarray,
    line: np.ndarray,
    axial: Axial,
    rows: np.ndarray,
    blended: np.ndarray,
    whole: np.ndarray,
    part: np.ndarray,
) -> None:
    """Sum the steps of one ray into `rows`: one row for each segment, indexed by slice."""
    column, pitch, row = axial.column, axial.column + axial.gap, axial.column + 2 * axial.margin
    zero = splat(0)
    for index in range(len(axial.segments)):
        for z in range(0, column + WIDTH, WIDTH):
            store(rows, index * row + axial.margin + z, zero)
    for begin in range(0, walk[0], _BLOCK):
        steps = min(_BLOCK, walk[0] - begin)
        _shifts(line, begin, axial, whole, part)
        for k in range(steps):
            first, second, weight = _columns(walk, line, begin + k, column)
            near, far = splat(_ONE - weight), splat(weight)
            for z in range(0, column, WIDTH):
                store(blended, axial.gap + k * pitch + z, near * load(image, first + z) + far * load(image, second + z))
        for z in range(0, column, WIDTH):
            total = load(rows, axial.margin + z)
            for k in range(steps):
                total += load(blended, axial.gap + k * pitch + z)
            store(rows, axial.margin + z, total)
        for s in range(len(whole)):
            first_slice, planes = axial.segments[2 * s + 1, 1], axial.segments[2 * s + 1, 2]
            down_after = up_after = zero
            for z in range(first_slice + planes // WIDTH * WIDTH, first_slice - 1, -WIDTH):
                down = down_next = up = up_next = zero
                for k in range(steps):
                    at, f, g = axial.gap + k * pitch + z, splat(part[s, 0, k]), splat(part[s, 1, k])
                    lower, upper = load(blended, at - whole[s, k] - 1), load(blended, at + whole[s, k])
                    down += f * lower
                    down_next += g * lower
                    up += g * upper
                    up_next += f * upper
                at = (2 * s + 1) * row + axial.margin + z
                store(rows, at, load(rows, at) + down + advance(down_next, down_after))
                store(rows, at + row, load(rows, at + row) + up + advance(up_next, up_after))
                down_after, up_after = down_next, up_next


@njit(cache=True, fastmath=True, inline="always")
def _adjoint_ray(
    image: np.ndarray,
    walk: np.ndarray,
    line: np.ndarray,
    axial: Axial,
    rows: np.ndarray,
    whole: np.ndarray,
    part: np.ndarray,
    ahead: tuple[bool, np.ndarray],
) -> None:
    """The transpose of `_forward_ray`. The padding at the end of each image column takes values without meaning.

    `ahead` says whether the next ray lies in higher columns, and which image it reads: they are fetched meanwhile.
    """
    column, row = axial.column, axial.column + 2 * axial.margin
    zero = splat(0)
    for begin in range(0, walk[0], _BLOCK):
        _shifts(line, begin, axial, whole, part)
        for k in range(min(_BLOCK, walk[0] - begin)):
            first, second, weight = _columns(walk, line, begin + k, column)
            near, far = splat(_ONE - weight), splat(weight)
            after = zero
            coming = second + (second - first) if ahead[0] else first - (second - first)
            for z in range(column - WIDTH, -1, -WIDTH):
                prefetch(image, coming + z)
                prefetch(ahead[1], coming + z)
                down, down_next, up, up_next = load(rows, axial.margin + z), zero, zero, zero
                for s in range(len(whole)):
                    at, f, g = (2 * s + 1) * row + axial.margin + z, splat(part[s, 0, k]), splat(part[s, 1, k])
                    lower, upper = load(rows, at + whole[s, k]), load(rows, at + row - whole[s, k] - 1)
                    down += g * lower
                    down_next += f * lower
                    up += f * upper
                    up_next += g * upper
                following = down_next + up_next
                total = down + up + advance(following, after)
                after = following
                store(image, first + z, load(image, first + z) + near * total)
                store(image, second + z, load(image, second + z) + far * total)


@njit(cache=True, fastmath=True, inline="always")
def _step_mm(line: np.ndarray, segment: int) -> np.float32:
    return line[4] * np.sqrt(_ONE + (np.float32(segment) * line[5]) ** 2)


@njit(cache=True, fastmath=True, inline="always")
def _ratio(measured: np.float32, expected: np.float32) -> np.float32:
    return measured / (expected if expected > np.float32(SMALLEST_EXPECTED) else np.float32(SMALLEST_EXPECTED))


@njit(cache=True, fastmath=True, inline="always")
def _exchange(rows: np.ndarray, planes: np.ndarray, line: np.ndarray, axial: Axial, to_rows: bool) -> None:
    """Copy between segment rows and one ray's planes, times each segment's 3D step length."""
    for index in range(len(axial.segments)):
        number, first_slice, count, first_plane = axial.segments[index]
        step_mm = _step_mm(line, number)
        in_rows = rows[index * (axial.column + 2 * axial.margin) + axial.margin + first_slice :]
        source, target = (planes[first_plane:], in_rows) if to_rows else (in_rows, planes[first_plane:])
        for p in range(count):
            target[p] = step_mm * source[p]


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _ratio_of_few(
    image: np.ndarray,
    back: np.ndarray,
    walk: np.ndarray,
    line: np.ndarray,
    axial: Axial,
    bins: tuple[np.ndarray, np.ndarray, np.ndarray],
    places: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Do the RATIO pass for a ray with counts in only a few planes, one plane at a time."""
    counts, factors, background = bins
    steps, across = walk[0], np.uint32(walk[3] * axial.column)
    top, one = np.float32(axial.segments[0, 2]), np.uint32(1)
    for index in range(len(axial.segments)):
        number, first_slice, planes, first_plane = axial.segments[index]
        rate, in_segment = np.float32(axial.shift * number), counts[first_plane : first_plane + planes]
        for p in range(planes):
            if in_segment[p] == 0:
                continue
            for k in range(steps):
                first, _, far = _columns(walk, line, k, axial.column)
                z = np.float32(first_slice + p) + rate * (line[2] + np.float32(k) * line[3])
                below = min(max(np.floor(z), np.float32(0)), top - np.float32(2))
                places[k], weights[0, k] = first + np.int32(below), far
                weights[1, k] = max(_ONE - abs(z - below), np.float32(0))
                weights[2, k] = max(_ONE - abs(z - below - _ONE), np.float32(0))
            total = np.float32(0)
            for k in range(steps):
                at, far, low, high = places[k], weights[0, k], weights[1, k], weights[2, k]
                total += (_ONE - far) * (low * image[at] + high * image[at + one])
                total += far * (low * image[at + across] + high * image[at + across + one])
            factor = factors[first_plane + p] * _step_mm(line, number)
            value = factor * _ratio(in_segment[p], factor * total + background[first_plane + p])
            for k in range(steps):
                at, far, low, high = places[k], weights[0, k], value * weights[1, k], value * weights[2, k]
                back[at] += (_ONE - far) * low
                back[at + one] += (_ONE - far) * high
                back[at + across] += far * low
                back[at + across + one] += far * high


@njit(cache=True, inline="always")
def _crossing(walks: np.ndarray, lines: np.ndarray, view: int, ray: int) -> float:
    """The column, across its steps, in which a ray passes the middle of its chord."""
    return lines[view, ray, 0] - lines[view, ray, 2] / lines[view, ray, 3] * lines[view, ray, 1]


@njit(cache=True, inline="always")
def _planes(sinogram: Span, view: int, ray: int, planes: int) -> np.ndarray:
    start = view * sinogram[1] + ray * planes
    return sinogram[0][start : start + planes]


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _sweep_views(
    mode: int,
    views: tuple[int, int],
    walks: np.ndarray,
    lines: np.ndarray,
    axial: Axial,
    image: np.ndarray,
    back: np.ndarray,
    sinogram: Span,
    factors: Span,
    background: Span,
) -> None:
    pairs, size = len(axial.segments) // 2, len(axial.segments) * (axial.column + 2 * axial.margin)
    sums, values = aligned_zeros(size), aligned_zeros(size)
    blended = aligned_zeros(axial.gap + _BLOCK * (axial.column + axial.gap) + WIDTH)
    whole, part = np.zeros((pairs, _BLOCK), np.int32), np.zeros((pairs, 2, _BLOCK), np.float32)
    ratio = aligned_zeros(axial.segments[:, 2].sum())
    most = walks[:, :, 0].max()
    places, weights = np.empty(most, np.uint32), np.empty((3, most), np.float32)
    back[:] = 0
    for view in range(*views):
        middle = walks.shape[1] // 2
        rising = _crossing(walks, lines, view, middle) > _crossing(walks, lines, view, 0)
        ahead = rising, image if mode == RATIO else back
        for ray in range(walks.shape[1]):
            walk, line, planes = walks[view, ray], lines[view, ray], _planes(sinogram, view, ray, len(ratio))
            if mode == FORWARD:
                _forward_ray(image, walk, line, axial, sums, blended, whole, part)
                _exchange(sums, planes, line, axial, False)
                continue
            if walk[0] == 0:
                continue
            if mode == RATIO:
                factor, extra = _planes(factors, view, ray, len(ratio)), _planes(background, view, ray, len(ratio))
                counted = np.int32(0)
                for p in range(len(planes)):
                    counted += np.int32(planes[p] != 0)
                if counted == 0:
                    continue
                if counted <= _FEW and len(planes) > _FEW:
                    _ratio_of_few(image, back, walk, line, axial, (planes, factor, extra), places, weights)
                    continue
                _forward_ray(image, walk, line, axial, sums, blended, whole, part)
                _exchange(sums, ratio, line, axial, False)
                for p in range(len(planes)):
                    ratio[p] = factor[p] * _ratio(planes[p], factor[p] * ratio[p] + extra[p])
                planes = ratio
            _exchange(values, planes, line, axial, True)
            _adjoint_ray(back, walk, line, axial, values, whole, part, ahead)


@njit(cache=True, parallel=True)
def sweep(
    mode: int,
    walks: np.ndarray,
    lines: np.ndarray,
    axial: Axial,
    image: np.ndarray,
    backs: np.ndarray,
    sinogram: Span,
    factors: Span,
    background: Span,
) -> None:
    """One pass over all rays, shared among as many threads as `backs` has rows.

    FORWARD fills `sinogram` from `image`. ADJOINT back-projects `sinogram` into `backs`. RATIO back-projects
    `factors * sinogram / (factors * forward(image) + background)` ray by ray, with no estimated sinogram stored.
    """
    threads, views = len(backs), len(walks)
    for thread in prange(threads):
        share = (np.int64(thread) * views // threads, (np.int64(thread) + 1) * views // threads)
        _sweep_views(mode, share, walks, lines, axial, image, backs[thread], sinogram, factors, background)
