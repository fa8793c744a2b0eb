"""Numba kernels for Joseph's method (Joseph 1982) along one line at a time; `EventProjector` gives the equation.

A line is first written out as the places and weights of the squares of four voxels that it passes through. That loop
vectorises, and serves both directions of a fused pass.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from lowpet.projectors.sinogram.cpu import ADJOINT, FORWARD, RATIO, SMALLEST_EXPECTED, Span
from lowpet.runtime.simd import add_squares, read_squares
from lowpet.scanner.events import KERNEL, TofKernels

Columns = tuple[np.ndarray, np.ndarray, np.ndarray]  # Events.columns
_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
_ROUND = 16  # steps are worked out in multiples of this


@njit(cache=True, fastmath=True, inline="always", error_model="numpy")
def _within(low: Any, high: Any, start: Any, change: Any, size: Any) -> tuple[Any, Any]:
    """Narrow the share of the line to where one coordinate is less than a voxel outside the image."""
    per = _ONE / (change if abs(change) > 1e-6 else np.float32(1e-6))
    a, b = (-_ONE - start) * per, (size - start) * per
    return max(low, min(a, b)), min(high, max(a, b))


@njit(cache=True, fastmath=True, inline="always")
def _split(place: Any, size: float) -> tuple[np.int32, np.float32]:
    """The voxel at or before a place, counted from the empty one before the image, and the way to the next."""
    place = min(max(place + _ONE, _ZERO), size + np.float32(0.999))
    whole = np.int32(place)
    return whole, place - np.float32(whole)


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _sweep_events(
    mode: int,
    share: tuple[int, int],
    events: Columns,
    crystals: np.ndarray,
    box: np.ndarray,
    kernels: TofKernels,
    column: int,
    image: np.ndarray,
    back: np.ndarray,
    data: Span,
    factors: Span,
    background: Span,
) -> None:
    nx, ny, nz, vx, vy, vz, radius_mm = box[0], box[1], box[2], box[3], box[4], box[5], box[6]
    slab, most = (int(ny) + 2) * column, 2 * int(max(nx, ny, nz)) + _ROUND
    places, weights, chance = np.empty(most, np.uint32), np.empty(4 * most, np.float32), np.ones(most, np.float32)
    first, second, timing = events
    centres_mm, reaches_mm, starts, kernel = kernels
    values, pitch = data
    flat = True  # whether `chance` is all ones
    back[:] = 0
    for n in range(*share):
        if mode == FORWARD:
            values[n * pitch] = 0
        elif values[n * pitch] == 0:
            continue
        a, b, row = first[n], second[n], timing[n]
        x, y, z = crystals[a, 0], crystals[a, 1], crystals[a, 2]
        dx, dy, dz = crystals[b, 0] - x, crystals[b, 1] - y, crystals[b, 2] - z
        across_mm2 = (dx * vx) ** 2 + (dy * vy) ** 2
        length_mm = np.sqrt(across_mm2 + (dz * vz) ** 2)
        if length_mm < 1e-3:
            continue
        low, high = _within(_ZERO, _ONE, x, dx, nx)
        low, high = _within(low, high, y, dy, ny)
        low, high = _within(low, high, z, dz, nz)
        if radius_mm > 0 and across_mm2 > 1e-3:
            to_x, to_y = ((nx - _ONE) * _HALF - x) * vx, ((ny - _ONE) * _HALF - y) * vy
            nearest = (to_x * dx * vx + to_y * dy * vy) / across_mm2
            half = np.sqrt(max((radius_mm**2 - to_x**2 - to_y**2) / across_mm2 + nearest**2, _ZERO))
            low, high = max(low, nearest - half), min(high, nearest + half)
        begin, reach = _ZERO, reaches_mm[row] / length_mm
        if reach > 0:
            begin = _HALF + centres_mm[row] / length_mm - reach
            low, high = max(low, begin), min(high, begin + _TWO * reach)
        if low >= high:
            continue

        # It steps along axis s. The squares span axis u, and z or, for a steep line, y.
        steep = abs(dz) > max(abs(dx), abs(dy))
        if steep:
            s, ds, ns, along, u, du, nu, across, w, dw = z, dz, nz, 1, x, dx, nx, slab, y, dy
        elif abs(dx) > abs(dy):
            s, ds, ns, along, u, du, nu, across, w, dw = x, dx, nx, slab, y, dy, ny, column, z, dz
        else:
            s, ds, ns, along, u, du, nu, across, w, dw = y, dy, ny, column, x, dx, nx, slab, z, dz
        ends = s + low * ds, s + high * ds
        start = max(np.ceil(min(ends)), _ZERO)
        steps = np.int64(min(np.floor(max(ends)), ns - _ONE) - start) + 1
        if steps <= 0:
            continue
        dt = _ONE / ds
        t, step_mm = (start - s) * dt, length_mm * abs(dt)
        u, du, w, dw = u + t * du, du * dt, w + t * dw, dw * dt
        if reach > 0:
            entry, change = (t - begin) * np.float32(KERNEL / 2) / reach, dt * np.float32(KERNEL / 2) / reach
            for k in range(steps):
                places[k] = np.int32(min(max(entry + np.float32(np.int32(k)) * change, _ZERO), np.float32(KERNEL - 1)))
            table = np.uint32(starts[row])
            for k in range(steps):
                chance[k] = kernel[table + places[k]]
            flat = False
        elif not flat:
            chance[:], flat = 1, True

        if steep:
            for k in range(steps):
                iu, fu = _split(u + np.float32(k) * du, nu)
                iw, fw = _split(w + np.float32(k) * dw, ny)
                for side in range(2):
                    at, weight = 2 * k + side, chance[k] * (fw if side else _ONE - fw)
                    places[at] = iu * slab + (iw + side) * column + np.int64(start) + k
                    weights[4 * at], weights[4 * at + 2] = weight * (_ONE - fu), weight * fu
                    weights[4 * at + 1] = weights[4 * at + 3] = 0
            steps *= 2
        else:
            origin, along32, across32 = np.int32((np.int64(start) + 1) * along - 1), np.int32(along), np.int32(across)
            for k in range((steps + _ROUND - 1) // _ROUND * _ROUND):
                number = np.int32(k)
                iu, fu = _split(u + np.float32(number) * du, nu)
                iw, fw = _split(w + np.float32(number) * dw, nz)
                places[k] = np.int32(origin + number * along32 + iu * across32 + iw)
                far = chance[k] * fu
                near = chance[k] - far
                weights[4 * k], weights[4 * k + 1] = near - near * fw, near * fw
                weights[4 * k + 2], weights[4 * k + 3] = far - far * fw, far * fw

        value = values[n * pitch]
        if mode != ADJOINT:
            integral = step_mm * read_squares(image, places, across, weights, steps)
            if mode == FORWARD:
                values[n * pitch] = integral
                continue
        if mode == RATIO:
            factor = factors[0][n * factors[1]]
            value *= factor / max(factor * integral + background[0][n * background[1]], np.float32(SMALLEST_EXPECTED))
        add_squares(back, places, across, weights, steps, value * step_mm)


@njit(cache=True, parallel=True)
def sweep_events(
    mode: int,
    events: Columns,
    crystals: np.ndarray,
    box: np.ndarray,
    kernels: TofKernels,
    column: int,
    image: np.ndarray,
    backs: np.ndarray,
    data: Span,
    factors: Span,
    background: Span,
) -> None:
    """Make one pass over an EventTable's events, shared among as many threads as `backs` has rows.

    The modes are those of `lowpet.projectors.sinogram.cpu.sweep`, with one value of `data` for each event.
    """
    threads, count = len(backs), len(events[0])
    for thread in prange(threads):
        share = (np.int64(thread) * count // threads, (np.int64(thread) + 1) * count // threads)
        _sweep_events(
            mode, share, events, crystals, box, kernels, column, image, backs[thread], data, factors, background
        )


@njit(cache=True, fastmath=True, nogil=True)
def count_at_times(events: Columns, crystals: np.ndarray, box: np.ndarray, bins: np.ndarray, image: np.ndarray) -> None:
    """Add 1 to the voxel that each event's time of flight points to. `bins` are the Timing's."""
    first, second, timing = events
    index = np.empty(3, np.int64)
    for n in range(len(first)):
        a, b, row, length_mm2 = first[n], second[n], timing[n], 1e-9
        for axis in range(3):
            length_mm2 += ((crystals[b, axis] - crystals[a, axis]) * box[3 + axis]) ** 2
        # Evenly through the bin, or bins wider than voxels would leave rings.
        share = 0.5 + (bins[row, 0] + bins[row, 1] * (n * 0.6180339887498949 % 1 - 0.5)) / np.sqrt(length_mm2)
        inside = bins[row, 2] > 0
        for axis in range(3):
            index[axis] = np.floor(crystals[a, axis] + share * (crystals[b, axis] - crystals[a, axis]) + 0.5)
            inside &= 0 <= index[axis] < image.shape[axis]
        if inside:
            image[index[0], index[1], index[2]] += 1
