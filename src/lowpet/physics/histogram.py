"""Counting listmode events, one chunk at a time."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numba import njit

from lowpet.errors import InputError
from lowpet.physics.listmode import (
    ADDRESS_BITS,
    CHUNK_WORDS,
    PROMPT,
    SINGLES_KIND,
    TAG,
    TIME_BITS,
    TIME_KIND,
    Frame,
    Listmode,
)
from lowpet.physics.norm import BUCKET_CRYSTALS, BUCKET_RINGS
from lowpet.physics.rays import Window
from lowpet.physics.scanner import SLABS
from lowpet.progress import progress

log = logging.getLogger(__name__)

Draw = Callable[[np.ndarray, int], np.ndarray]  # (words, position of the first) -> the words to count
_SINGLES_POLL_S = 2.0
_MOST_DAMAGED = 1e-4  # share of the events


@njit(cache=True, nogil=True, error_model="numpy")
def _decode(
    words: np.ndarray,
    rays: int,
    planes: int,
    time_ms: int,
    events: np.ndarray,
    seconds: np.ndarray,
    singles: np.ndarray,
) -> tuple[int, int, int]:
    """Sort words into prompts (events[0]) and delayeds (events[1]), as rows of (span-1 plane, ray).

    `seconds` gets the number of each kind that came before each new second. Returns the number of its rows, the
    number of impossible addresses, and the time reached, which is -1 if time ran backwards.
    """
    prompts = delayeds = rows = damaged = 0
    per_ray = 1.0 / rays
    for word in words:
        if word < TAG:
            address = np.int64(word & ADDRESS_BITS)
            plane = np.int64((address + 0.5) * per_ray)
            if plane >= planes:
                damaged += 1
                continue
            # Written to both lists and kept in one: prompts and delayeds alternate at random, so a branch would stall.
            events[0, prompts, 0] = events[1, delayeds, 0] = plane
            events[0, prompts, 1] = events[1, delayeds, 1] = address - plane * rays
            prompt = int(word >= PROMPT)
            prompts, delayeds = prompts + prompt, delayeds + 1 - prompt
        elif word >> 29 == TIME_KIND:
            now_ms = int(word & TIME_BITS)
            if now_ms < time_ms:
                return 0, 0, -1
            if now_ms // 1000 > time_ms // 1000:
                seconds[rows, 0], seconds[rows, 1], seconds[rows, 2] = time_ms // 1000, prompts, delayeds
                rows += 1
            time_ms = now_ms
        elif word >> 29 == SINGLES_KIND:
            bucket = np.int64(word >> 19 & 0x3FF)
            if bucket < singles.shape[1]:  # the others are not singles
                singles[0, bucket] += 1
                singles[1, bucket] += word & 0x7FFFF
    seconds[rows, 0], seconds[rows, 1], seconds[rows, 2] = time_ms // 1000, prompts, delayeds
    return rows + 1, damaged, time_ms


@njit(cache=True, nogil=True)
def _add(events: np.ndarray, by_plane: np.ndarray, by_ray: np.ndarray, out: np.ndarray) -> None:
    """out[by_plane[plane] + by_ray[ray]] += 1, where by_ray is not negative."""
    places, count = np.empty(len(events), np.uint32), 0
    for n in range(len(events)):  # in a loop of their own, the scattered additions overlap in time
        ray = by_ray[events[n, 1]]
        places[count] = ray + by_plane[events[n, 0]]
        count += ray >= 0
    for n in range(count):
        out[places[n]] += 1


@njit(cache=True, nogil=True, fastmath=True)
def _moments(events: np.ndarray, plane_z_mm: np.ndarray, ray_mm: np.ndarray) -> tuple[float, float, float, float]:
    count = x = y = z = 0.0
    for n in range(len(events)):
        weight, ray_x, ray_y = ray_mm[events[n, 1], 0], ray_mm[events[n, 1], 1], ray_mm[events[n, 1], 2]
        count, x, y, z = count + weight, x + ray_x, y + ray_y, z + weight * plane_z_mm[events[n, 0]]
    return count, x, y, z


@dataclass(frozen=True, eq=False)
class Tally:
    """What one pass over some listmode words found."""

    counts: np.ndarray | None  # the prompts in a window, as a float32 sinogram
    overview: np.ndarray  # (views, radial bins, slabs): all prompts
    fan_sums: np.ndarray  # (rings, crystals): the delayeds that touched each crystal
    singles: np.ndarray  # (2, buckets): how many singles tags, and the sum of their values
    moments: np.ndarray  # (seconds, prompts or delayeds, 4): the events in the window, and their summed x, y, z in mm
    per_second: np.ndarray  # (seconds, prompts or delayeds): all events
    prompts: int
    delayeds: int


def tally(listmode: Listmode, parts: Iterable[range], window: Window | None = None, draw: Draw | None = None) -> Tally:
    """Count the events in these ranges of words, which are in order. Memory does not depend on their length."""
    scanner = listmode.scanner
    rays, plane = scanner.views * scanner.radial_bins, scanner.ring_pair_plane
    overview, fan_sums = np.zeros(rays * SLABS, np.int32), np.zeros(scanner.rings * scanner.crystals, np.int32)
    singles = np.zeros((2, fan_sums.size // (BUCKET_RINGS * BUCKET_CRYSTALS)), np.int64)
    prompt_sums: list[tuple[np.ndarray, ...]] = [(scanner.plane_slab[plane], np.arange(rays) * SLABS, overview)]
    ends = zip(scanner.ring_pairs, scanner.bin_crystals, strict=True)
    delayed_sums = [(ring * scanner.crystals, crystal.ravel(), fan_sums) for ring, crystal in ends]
    counts = None if window is None else np.zeros(window.shape, np.float32)
    if window is not None and counts is not None:
        prompt_sums.append((plane, window.spread(np.arange(0, counts.size, scanner.planes), -1), counts.ravel()))
        ray_mm, plane_z_mm = _nearest_points_mm(window), scanner.ring_z_mm(scanner.ring_pairs.mean(axis=0))
    sums = [
        [(a.astype(np.int32), b.astype(np.int32), out) for a, b, out in kind] for kind in (prompt_sums, delayed_sums)
    ]

    moments = np.zeros((listmode.span_ms[1] // 1000 + 1, 2, 4))
    per_second, damaged, time_ms = np.zeros(moments.shape[:2], np.int64), 0, 0
    events, seconds = np.empty((2, 0, 2), np.uint32), np.empty((0, 3), np.int64)
    pieces = [part[begin : begin + CHUNK_WORDS] for part in parts for begin in range(0, len(part), CHUNK_WORDS)]
    for piece in progress(pieces, "listmode"):
        words = listmode.words[piece.start : piece.stop]
        words = words if draw is None else draw(words, piece.start)
        if len(words) >= len(seconds):
            events, seconds = np.empty((2, len(words) + 1, 2), np.uint32), np.empty((len(words) + 1, 3), np.int64)
        rows, bad, time_ms = _decode(words, rays, len(plane), time_ms, events, seconds, singles)
        if not 0 <= time_ms < listmode.span_ms[1]:
            raise InputError(f"its time tags run backwards after word {piece.start:,}; the file is damaged")
        damaged += bad
        for kind, kind_sums in enumerate(sums):
            edges = [0, *seconds[:rows, 1 + kind]]
            per_second[seconds[:rows, 0], kind] += np.diff(edges)
            for by_plane, by_ray, out in kind_sums:
                _add(events[kind, : edges[-1]], by_plane, by_ray, out)
            for row in range(rows if window else 0):
                moments[seconds[row, 0], kind] += _moments(
                    events[kind, edges[row] : edges[row + 1]], plane_z_mm, ray_mm
                )
    totals = per_second.sum(axis=0)
    if damaged > _MOST_DAMAGED * totals.sum():
        raise InputError(f"{damaged:,} events lie outside the sinogram; it is damaged or not {scanner.name} listmode")
    if damaged:
        log.warning("%d events lie outside the sinogram and were skipped", damaged)
    by_slab, by_ring = overview.reshape(scanner.views, -1, SLABS), fan_sums.reshape(scanner.rings, -1)
    return Tally(counts, by_slab, by_ring, singles, moments, per_second, int(totals[0]), int(totals[1]))


def _nearest_points_mm(window: Window) -> np.ndarray:
    """(rays, 3): 1, then twice the point where a ray passes the axis. Over all views that averages to the source."""
    twice_mm = window.scanner.ring_xy_mm(window.crystals).sum(axis=0)
    columns = [np.ones(twice_mm.shape[:2]), twice_mm[..., 0], twice_mm[..., 1]]
    return np.stack([window.spread(column, 0) for column in columns], axis=1).astype(np.float32)


def count_rates(frame: Frame, found: Tally, fraction: float, most: int = 60) -> list[list[float]]:
    """Rows of start in s, and prompts and delayeds per second in the whole scan, of which `fraction` was counted."""
    first, last = frame.start_ms // 1000, -(-frame.stop_ms // 1000)
    starts = np.arange(first, last, -(-(last - first) // most))
    edges_s = np.clip([*starts, last], frame.start_ms / 1000, frame.stop_ms / 1000)
    rates = np.add.reduceat(found.per_second[:last], starts) / (fraction * np.diff(edges_s))[:, None]
    return list(np.column_stack([edges_s[:-1], rates.round()]).tolist())


def singles_rates_per_s(listmode: Listmode, frame: Frame, found: Tally) -> np.ndarray | None:
    """Each bucket's mean singles rate. A frame that falls between two polls takes the ones around it."""
    tags, values = found.singles
    if not tags.all() and frame.duration_s < 2 * _SINGLES_POLL_S:
        start_s, stop_s = frame.start_ms / 1000 - _SINGLES_POLL_S, frame.stop_ms / 1000 + _SINGLES_POLL_S
        around = tally(listmode, [listmode.frame(max(start_s, 0), stop_s).words])
        tags, values = np.where(tags > 0, found.singles, around.singles)
    if not tags.any():
        return None
    return np.where(tags > 0, values / np.maximum(tags, 1), values.sum() / tags.sum()) * listmode.singles_scale
