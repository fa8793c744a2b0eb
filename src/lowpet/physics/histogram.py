"""Counting PETLINK words, one chunk at a time."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

import numpy as np
from numba import njit

from lowpet.errors import InputError
from lowpet.physics.listmode import Draw, Tally
from lowpet.physics.norm import BUCKET_CRYSTALS, BUCKET_RINGS
from lowpet.physics.rays import Window
from lowpet.physics.scanner import SLABS, Scanner
from lowpet.progress import progress

log = logging.getLogger(__name__)

# The top bits of a word: 01 prompt, 00 delayed, 100 time, 101 singles; the rest is skipped.
PROMPT, TAG, ADDRESS_BITS = 1 << 30, 1 << 31, (1 << 30) - 1
TIME_KIND, SINGLES_KIND, TIME_BITS = 0b100, 0b101, (1 << 29) - 1
CHUNK_WORDS = 1 << 20
_MOST_DAMAGED = 1e-4  # share of the events


class Words(Protocol):
    """A uint32 array, or a file that is read like one."""

    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> np.ndarray: ...


def chunks(parts: Iterable[range]) -> list[range]:
    return [part[begin : begin + CHUNK_WORDS] for part in parts for begin in range(0, len(part), CHUNK_WORDS)]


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


def histogram(
    scanner: Scanner,
    source: Words,
    parts: Iterable[range],
    end_ms: int,
    window: Window | None = None,
    draw: Draw | None = None,
) -> Tally:
    """Count the events in these ranges of words, which are in order. Memory does not depend on their length."""
    rays, plane = scanner.views * scanner.radial_bins, scanner.ring_pair_plane
    buckets = scanner.rings * scanner.crystals // (BUCKET_RINGS * BUCKET_CRYSTALS)
    found = Tally.zeros(scanner, (scanner.rings, scanner.crystals), end_ms, buckets, np.int32)
    overview, fan_sums = found.overview.ravel(), found.fan_sums.ravel()
    prompt_sums: list[tuple[np.ndarray, ...]] = [(scanner.plane_slab[plane], np.arange(rays) * SLABS, overview)]
    ends = zip(scanner.ring_pairs, scanner.bin_crystals, strict=True)
    delayed_sums = [(ring * scanner.crystals, crystal.ravel(), fan_sums) for ring, crystal in ends]
    counts = None if window is None else np.zeros(window.shape, np.float32)
    if window is not None and counts is not None:
        prompt_sums.append((plane, window.spread(np.arange(0, counts.size, scanner.planes), -1), counts.ravel()))
        ray_mm, plane_z_mm = window.nearest_points_mm, scanner.ring_z_mm(scanner.ring_pairs.mean(axis=0))
    sums = [
        [(a.astype(np.int32), b.astype(np.int32), out) for a, b, out in kind] for kind in (prompt_sums, delayed_sums)
    ]

    moments, per_second, damaged, time_ms = found.moments, found.per_second, 0, 0
    events, seconds = np.empty((2, 0, 2), np.uint32), np.empty((0, 3), np.int64)
    for piece in progress(chunks(parts), "listmode"):
        words = source[piece.start : piece.stop]
        words = words if draw is None else draw(words, piece.start)
        if len(words) >= len(seconds):
            events, seconds = np.empty((2, len(words) + 1, 2), np.uint32), np.empty((len(words) + 1, 3), np.int64)
        rows, bad, time_ms = _decode(words, rays, len(plane), time_ms, events, seconds, found.singles)
        if not 0 <= time_ms < end_ms:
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
    if damaged > _MOST_DAMAGED * per_second.sum():
        raise InputError(f"{damaged:,} events lie outside the sinogram; it is damaged or not {scanner.name} listmode")
    if damaged:
        log.warning("%d events lie outside the sinogram and were skipped", damaged)
    return replace(found, counts=counts)
