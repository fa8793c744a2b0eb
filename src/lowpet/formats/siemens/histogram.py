"""Counting PETLINK words, one chunk at a time."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat
from typing import Protocol

import numpy as np
from numba import get_num_threads, njit

from lowpet.acquisition.draw import TAG
from lowpet.acquisition.listmode import Draw, EventCounts
from lowpet.corrections.norm import BUCKET_CRYSTALS, BUCKET_RINGS
from lowpet.runtime.errors import InputError
from lowpet.runtime.progress import progress
from lowpet.runtime.warnings import warn
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import SLABS, Scanner

# The top bits of a word: 01 prompt, 00 delayed, 100 time, 101 singles; the rest is skipped.
PROMPT, ADDRESS_BITS = 1 << 30, (1 << 30) - 1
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
def _add(events: np.ndarray, by_plane: np.ndarray, by_ray: np.ndarray, out: np.ndarray) -> np.ndarray:
    """out[by_plane[plane] + by_ray[ray]] += 1, where by_ray is not negative. Returns the places that overflowed."""
    places, count, carries = np.empty(len(events), np.uint32), 0, 0
    for n in range(len(events)):  # in a loop of their own, the scattered additions overlap in time
        ray = by_ray[events[n, 1]]
        places[count] = ray + by_plane[events[n, 0]]
        count += ray >= 0
    for n in range(count):
        out[places[n]] += 1
        if out[places[n]] == 0:
            places[carries] = places[n]
            carries += 1
    return places[:carries].copy()


@njit(cache=True, nogil=True, fastmath=True)
def _moments(events: np.ndarray, plane_z_mm: np.ndarray, ray_mm: np.ndarray) -> tuple[float, float, float, float]:
    count = x = y = z = 0.0
    for n in range(len(events)):
        weight, ray_x, ray_y = ray_mm[events[n, 1], 0], ray_mm[events[n, 1], 1], ray_mm[events[n, 1], 2]
        count, x, y, z = count + weight, x + ray_x, y + ray_y, z + weight * plane_z_mm[events[n, 0]]
    return count, x, y, z


class _Counter:
    """One sample's tally so far. A bin is a byte and a list of carries, so that many sinograms fit in memory."""

    def __init__(self, scanner: Scanner, end_ms: int, window: Window | None, draw: Draw | None) -> None:
        self._scanner, self._end_ms, self._window, self._draw = scanner, end_ms, window, draw
        rays, plane = scanner.views * scanner.radial_bins, scanner.ring_pair_plane
        buckets = scanner.rings * scanner.crystals // (BUCKET_RINGS * BUCKET_CRYSTALS)
        self._found = found = EventCounts.zeros(scanner, (scanner.rings, scanner.crystals), end_ms, buckets, np.int32)
        self._bytes, self._carries = np.zeros(window.shape if window else 0, np.uint8), [np.empty(0, np.uint32)]
        prompts: list[tuple[np.ndarray, ...]] = [
            (scanner.plane_slab[plane], np.arange(rays) * SLABS, found.coarse_sinogram)
        ]
        if window:
            prompts.append(
                (plane, window.to_full_sinogram(np.arange(0, self._bytes.size, scanner.planes), -1), self._bytes)
            )
        ends = zip(scanner.ring_pairs, scanner.bin_crystals, strict=True)
        delayeds = [(ring * scanner.crystals, crystal.ravel(), found.fan_sums) for ring, crystal in ends]
        self._sums = [
            [(a.astype(np.int32), b.astype(np.int32), out.ravel()) for a, b, out in kind]
            for kind in (prompts, delayeds)
        ]
        self._plane_z_mm = scanner.ring_z_mm(scanner.ring_pairs.mean(axis=0))
        self._events, self._seconds = np.empty((2, 0, 2), np.uint32), np.empty((0, 3), np.int64)
        self._damaged = self._time_ms = 0

    def add(self, words: np.ndarray, first: int) -> None:
        scanner, found, words = self._scanner, self._found, words if self._draw is None else self._draw(words, first)
        if len(words) >= len(self._seconds):
            room = len(words) * 9 // 8 + 1
            self._events, self._seconds = np.empty((2, room, 2), np.uint32), np.empty((room, 3), np.int64)
        events, seconds, sizes = self._events, self._seconds, (scanner.bin_crystals[0].size, len(self._plane_z_mm))
        rows, damaged, self._time_ms = _decode(words, *sizes, self._time_ms, events, seconds, found.singles)
        if not 0 <= self._time_ms < self._end_ms:
            raise InputError(f"its time tags run backwards after word {first:,}; the file is damaged")
        self._damaged += damaged
        for kind, sums in enumerate(self._sums):
            edges = [0, *seconds[:rows, 1 + kind]]
            found.per_second[seconds[:rows, 0], kind] += np.diff(edges)
            self._carries += filter(len, [_add(events[kind, : edges[-1]], *each) for each in sums])
            if self._window:
                for second, begin, end in zip(seconds[:rows, 0], edges, edges[1:], strict=False):
                    places = self._plane_z_mm, self._window.nearest_points_mm
                    found.moments[second, kind] += _moments(events[kind, begin:end], *places)

    def tally(self) -> EventCounts:
        if self._damaged > _MOST_DAMAGED * self._found.per_second.sum():
            raise InputError(
                f"{self._damaged:,} events lie outside the sinogram; it is damaged or not {self._scanner.name} listmode"
            )
        if self._damaged:
            warn(f"{self._damaged} events lie outside the sinogram and were skipped")
        if self._window is None:
            return self._found
        counts = self._bytes.astype(np.float32)
        np.add.at(counts.ravel(), np.concatenate(self._carries), np.float32(256))
        return replace(self._found, counts=counts)


def histograms(
    scanner: Scanner,
    source: Words,
    parts: Iterable[range],
    end_ms: int,
    window: Window | None = None,
    draws: Sequence[Draw | None] = (None,),
) -> Iterator[EventCounts]:
    """Count each draw's events in one pass over these ranges of words, which are in order."""
    counters = [_Counter(scanner, end_ms, window, draw) for draw in draws]
    with ThreadPoolExecutor(get_num_threads()) as threads:
        each = threads.map if len(counters) > 1 else map
        for piece in progress(chunks(parts), "listmode"):
            list(each(_Counter.add, counters, repeat(source[piece.start : piece.stop]), repeat(piece.start)))
    while counters:
        yield counters.pop(0).tally()
