"""The listmode of any scanner: pairs of crystals, with their times."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numba import njit

from lowpet.acquisition.event_list import EventList, Store, no_store
from lowpet.acquisition.listmode import SURVEY_EVENTS, Counted, Draw, EventCounts, Listmode
from lowpet.corrections.detectors import Detectors
from lowpet.corrections.norm import Norm
from lowpet.corrections.tracer import Tracer
from lowpet.runtime.errors import InputError
from lowpet.runtime.progress import progress
from lowpet.scanner.events import Events
from lowpet.scanner.frame import Frame
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import SLABS

DELAYED = 0xFFFF  # in place of a row of the Timing
MOST_PROMPTS = 1_000_000_000  # in a frame; each takes about 50 bytes
_FEWEST_DELAYEDS = 1000  # in the window, to set the randoms' total by


@dataclass(frozen=True, eq=False)
class Chunk:
    """A part of a file that can be read on its own."""

    start_ms: int
    stop_ms: int
    before: int  # events
    events: int
    prompts: int


@dataclass(frozen=True, eq=False)
class DeadTime:
    """One over the live fraction is crystal[i] * crystal[j] * modules[module[i], module[j]]."""

    crystal: np.ndarray
    module: np.ndarray
    modules: np.ndarray

    def of(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.crystal[first] * self.crystal[second] * self.modules[self.module[first], self.module[second]]


class Stream(Protocol):
    @property
    def chunks(self) -> Sequence[Chunk]: ...

    @property
    def longest_block_ms(self) -> int:
        """The times of the events in one block are not known apart."""

    def read(self, number: int) -> np.ndarray:
        """A chunk as uint32 rows: first crystal, second crystal, row of the Timing or DELAYED, time in ms."""

    def losses(self, frame: Frame, prompts_per_second: np.ndarray) -> DeadTime | None: ...


@njit(cache=True, nogil=True)
def _count(
    rows: np.ndarray,
    bins: np.ndarray,
    weights: np.ndarray,
    ray_mm: np.ndarray,
    z_mm: np.ndarray,
    sums: tuple[np.ndarray, ...],
) -> np.ndarray:
    """Adds to the sums of a Tally, and returns which rows are prompts in the window."""
    coarse_sinogram, fan_sums, moments, per_second, by_bin = sums
    kept = np.zeros(len(rows), np.bool_)
    for n in range(len(rows)):
        first, second, delayed, now = rows[n, 0], rows[n, 1], int(rows[n, 2] == DELAYED), rows[n, 3] // 1000
        per_second[now, delayed] += 1
        if delayed:
            fan_sums[first] += weights[n]
            fan_sums[second] += weights[n]
        if bins[n] < 0:
            continue
        ray = bins[n] // SLABS
        coarse_sinogram[bins[n]] += weights[n] * (1 - delayed)
        by_bin[np.uint32(ray) % np.uint32(len(by_bin))] += weights[n] * delayed
        if ray_mm[ray, 0]:
            kept[n] = not delayed
            moments[now, delayed, 0] += 1
            moments[now, delayed, 1] += ray_mm[ray, 1]
            moments[now, delayed, 2] += ray_mm[ray, 2]
            moments[now, delayed, 3] += (z_mm[first] + z_mm[second]) / 2
    return kept


@dataclass(frozen=True, eq=False)
class Coincidences(Listmode):
    detectors: Detectors
    stream: Stream
    orientation: str | None
    to_bed: np.ndarray  # from the scanner frame, which is centred on the crystals, to one that moves with the bed
    tracer: Tracer
    missing: frozenset[str] = frozenset()  # corrections that the file has no data for
    store: Store = no_store

    def __post_init__(self) -> None:
        object.__setattr__(self, "scanner", self.detectors.scanner)
        object.__setattr__(self, "bed_mm", round(float(self.to_ras[2, 3]), 3) + 0.0)

    @property
    def to_ras(self) -> np.ndarray:
        return np.asarray(scanner_to_ras(self.orientation) @ self.to_bed)

    @property
    def span_ms(self) -> tuple[int, int]:
        return min(chunk.start_ms for chunk in self.stream.chunks), max(chunk.stop_ms for chunk in self.stream.chunks)

    @property
    def detection(self) -> Detectors:
        return self.detectors

    @property
    def lacks(self) -> set[str]:
        return set(self.missing) | (set() if self.detectors.outline.is_round else {"scatter"})

    @property
    def timing_ps(self) -> float | None:
        return self.detectors.timing.resolution_ps

    def with_norm(self, norm: Norm) -> Listmode:
        raise InputError("holds its own efficiencies, so it takes no norm file; leave that out")

    def frame(self, start_s: float | None = None, stop_s: float | None = None) -> Frame:
        frame = super().frame(start_s, stop_s)
        if frame.stop_ms - frame.start_ms < (longest_ms := self.stream.longest_block_ms):
            raise InputError(
                f"its events come in blocks of up to {longest_ms / 1000:g} s, so a window of {frame.duration_s:g} s "
                "cannot be cut out; choose a longer one"
            )
        return frame

    def estimate_prompts(self, frame: Frame) -> float:
        return sum(
            chunk.prompts
            * max(min(chunk.stop_ms, frame.stop_ms) - max(chunk.start_ms, frame.start_ms), 0)
            / (chunk.stop_ms - chunk.start_ms)
            for chunk in self.stream.chunks
        )

    def tally(self, frame: Frame, window: Window | None = None, draw: Draw | None = None) -> EventCounts:
        return self._tally(self._touching(frame), frame, window, draw, None)

    def survey(self) -> EventCounts:
        chunks = self.stream.chunks
        every = -(-sum(chunk.events for chunk in chunks) // SURVEY_EVENTS) or 1
        return self._tally(range(0, len(chunks), every), self.frame(), None, None, None)

    def counted(self, frame: Frame, geometry: Geometry, draws: Sequence[Draw | None]) -> Iterator[Counted]:
        """A pass for each draw, since lists of events are too large to hold several."""
        return (self._counted(frame, geometry, draw) for draw in draws)

    def _counted(self, frame: Frame, geometry: Geometry, draw: Draw | None) -> Counted:
        if (prompts := self.estimate_prompts(frame) * getattr(draw, "fraction", 1)) > MOST_PROMPTS:
            raise InputError(
                f"a frame of {prompts:.3g} prompts is over the limit, {MOST_PROMPTS:.0e}; take shorter ones"
            )
        edges_ms = range(0, self.span_ms[1] + 1000, 1000)
        starts, stops, counts = np.array([(c.start_ms, c.stop_ms, c.prompts) for c in self.stream.chunks]).T
        so_far = np.interp(edges_ms, [starts.min(), *np.maximum.accumulate(stops)], [0, *counts.cumsum()])
        losses = self.stream.losses(frame, np.diff(so_far))
        found = self._tally(self._touching(frame), frame, geometry.window, draw, losses)
        assert found.events is not None and found.counts is not None
        factor = float(found.counts.mean(dtype=float)) if len(found.counts) else 1.0
        singles = self.detectors.fit_singles(found.fan_sums, self.scanner)
        # A file need not say which pairs are in coincidence, so the delayeds in the window set the total there.
        if (delayeds := found.moments[:, 1, 0].sum()) >= _FEWEST_DELAYEDS:
            fitted = self.detectors.randoms_slab_sums(singles, self.scanner).sum(axis=-1).ravel()
            singles *= np.float32(np.sqrt(factor * delayeds / max(fitted[geometry.window.holds].sum(), 1e-30)))
        order = self.detectors.order(found.events)
        acquisition = EventList(
            geometry=geometry,
            counts=found.counts[order].reshape(-1, 1, 1),
            scale=1.0,
            norm=self.detectors,
            singles=singles,
            events=found.events[order],
            store=self.store,
        )
        return Counted(acquisition, replace(found, events=None, counts=None), factor if losses else None)

    def _touching(self, frame: Frame) -> list[int]:
        chunks = enumerate(self.stream.chunks)
        return [n for n, chunk in chunks if chunk.start_ms < frame.stop_ms and chunk.stop_ms > frame.start_ms]

    def _tally(
        self, numbers: Iterable[int], frame: Frame, window: Window | None, draw: Draw | None, losses: DeadTime | None
    ) -> EventCounts:
        scanner, z_mm = self.scanner, self.detectors.pairs.crystals_mm[:, 2].copy()
        found = EventCounts.zeros(scanner, z_mm.shape, self.span_ms[1], 0, float)
        found = replace(found, delayeds_by_bin=np.zeros(scanner.radial_bins))
        ray_mm = window.nearest_points_mm if window else np.zeros((scanner.views * scanner.radial_bins, 3), np.float32)
        sums = found.coarse_sinogram.ravel(), found.fan_sums, found.moments, found.per_second, found.delayeds_by_bin
        parts, counts = [Events.of(np.empty(0), np.empty(0))], [np.empty(0, np.float32)]
        for number in progress(numbers, "listmode"):
            chunk, rows = self.stream.chunks[number], self.stream.read(number)
            if draw is not None:
                rows = rows.take(draw(np.arange(len(rows), dtype=np.uint32), chunk.before), axis=0)
            if chunk.start_ms < frame.start_ms or chunk.stop_ms > frame.stop_ms:
                rows = rows[(rows[:, 3] >= frame.start_ms) & (rows[:, 3] < frame.stop_ms)]
            events = Events.of(*rows.T[:3])
            weights = losses.of(events.first, events.second) if losses else np.ones(len(rows), np.float32)
            kept = np.flatnonzero(_count(rows, self.detectors.overview_bins(events), weights, ray_mm, z_mm, sums))
            parts.append(events[kept])
            counts.append(weights[kept])
        return replace(found, events=Events.joined(parts), counts=np.concatenate(counts)) if window else found
