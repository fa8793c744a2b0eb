"""The mMR's listmode: 32-bit PETLINK words, and what its header says about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lowpet.acquisition.listmode import SURVEY_EVENTS, Counted, Draw, EventCounts, Listmode
from lowpet.corrections.norm import Norm
from lowpet.corrections.tracer import Tracer
from lowpet.formats.siemens.histogram import CHUNK_WORDS, TIME_BITS, TIME_KIND, Words, histograms
from lowpet.runtime.errors import InputError
from lowpet.scanner.frame import Frame
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import Scanner
lazy from lowpet.acquisition.data import Sinograms

_SINGLES_POLL_S = 2.0


def _sample_ranges(words: range, most: int, pieces: int = 32) -> list[range]:
    """Evenly spaced parts of a range that hold `most` words in all, or the whole of a shorter one."""
    if len(words) <= most:
        return [words]
    return [words[n * len(words) // pieces :][: most // pieces] for n in range(pieces)]


def _tags(words: Words, begin: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions and times of the time tags among some words."""
    part = words[begin : begin + size]
    where = np.flatnonzero(part >> 29 == TIME_KIND)
    return begin + where, part[where] & TIME_BITS


def _next_tag(words: Words, begin: int) -> tuple[int, int] | None:
    """Position and time of the first time tag at or after a position."""
    size = 4096
    while begin < len(words):
        where, times_ms = _tags(words, begin, size)
        if where.size:
            return int(where[0]), int(times_ms[0])
        begin, size = begin + size, min(4 * size, CHUNK_WORDS)
    return None


@dataclass(frozen=True)
class _Earlier:
    """Words whose time tags are set back. The clock has 29 bits, and wraps round."""

    words: Words
    by_ms: int

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, part: slice, /) -> np.ndarray:
        words = self.words[part].copy()
        where = np.flatnonzero(words >> 29 == TIME_KIND)
        words[where] = TIME_KIND << 29 | (words[where] - np.uint32(self.by_ms)) & TIME_BITS
        return words


def from_first_tag(words: Words) -> Words:
    """A scan starts at its first time tag. In about one file in a hundred the clock is not at zero then."""
    first = _next_tag(words, 0)
    return _Earlier(words, first[1]) if first and first[1] else words


@dataclass(frozen=True, eq=False)
class Petlink(Listmode):
    """An event takes the time of the last time tag before it."""

    scanner: Scanner
    words: Words
    orientation: str | None = "HFS"
    bed_mm: float = 0.0
    tracer: Tracer = field(default_factory=Tracer)
    singles_scale: float = 8.0
    norm: Norm | None = None

    @property
    def to_ras(self) -> np.ndarray:
        return scanner_to_ras(self.orientation, self.bed_mm)

    @cached_property
    def span_ms(self) -> tuple[int, int]:
        """By the time tags. Headers are often wrong about this."""
        if (first := _next_tag(self.words, 0)) is None:
            raise InputError(f"none of its {len(self.words):,} words is a time tag; it is empty or not listmode data")
        begin, size = len(self.words), 4096
        while (last := _tags(self.words, begin := max(begin - size, 0), size)[1]).size == 0:
            size = min(4 * size, CHUNK_WORDS)
        if not first[1] <= last[-1] <= TIME_BITS // 2:  # a later one is before the first, on a clock that wraps
            raise InputError("its time tags run backwards from the first to the last; the file is damaged")
        return first[1], int(last[-1]) + 1

    @cached_property
    def detection(self) -> Norm:
        return self.norm or Norm.ideal(self.scanner)

    @property
    def lacks(self) -> set[str]:
        return set() if self.norm else {"normalisation"}

    def with_norm(self, norm: Norm) -> Petlink:
        return replace(self, norm=norm)

    def positions(self, frame: Frame) -> range:
        """Of the frame's words."""
        return range(self._locate(frame.start_ms), self._locate(frame.stop_ms))

    def estimate_prompts(self, frame: Frame) -> float:
        words = self.positions(frame)
        sample = [self.words[part.start : part.stop] for part in _sample_ranges(words, 1 << 17)]
        return float(np.mean(np.concatenate(sample) >> 30 == 1) * len(words)) if words else 0.0

    def tally(self, frame: Frame, window: Window | None = None, draw: Draw | None = None) -> EventCounts:
        return next(histograms(self.scanner, self.words, [self.positions(frame)], self.span_ms[1], window, [draw]))

    def survey(self) -> EventCounts:
        parts = _sample_ranges(range(len(self.words)), SURVEY_EVENTS)
        return next(histograms(self.scanner, self.words, parts, self.span_ms[1]))

    def counted(self, frame: Frame, geometry: Geometry, draws: Sequence[Draw | None]) -> Iterator[Counted]:
        norm, parts = self.detection, [self.positions(frame)]
        for found in histograms(self.scanner, self.words, parts, self.span_ms[1], geometry.window, draws):
            assert found.counts is not None
            live, singles = self.live_norm(frame, found), norm.fit_singles(found.fan_sums, self.scanner)
            scan = Sinograms(geometry=geometry, counts=found.counts, scale=1.0, norm=live or norm, singles=singles)
            yield Counted(scan, found, float((norm.crystal.sum() / live.crystal.sum()) ** 2) if live else None)

    def live_norm(self, frame: Frame, found: EventCounts) -> Norm | None:
        """The norm with the frame's dead time, if both are known."""
        rates = self.singles_rates_per_s(frame, found) if self.norm else None
        return None if rates is None else self.detection.with_dead_time(rates)

    def singles_rates_per_s(self, frame: Frame, found: EventCounts) -> np.ndarray | None:
        """Each bucket's mean singles rate. A frame that falls between two polls takes the ones around it."""
        tags, values = found.singles
        if not tags.all() and frame.duration_s < 2 * _SINGLES_POLL_S:
            margin_ms = round(1000 * _SINGLES_POLL_S)
            around = Frame(max(frame.start_ms - margin_ms, 0), min(frame.stop_ms + margin_ms, self.span_ms[1]))
            tags, values = np.where(tags > 0, found.singles, self.tally(around).singles)
        if not tags.any():
            return None
        return np.where(tags > 0, values / np.maximum(tags, 1), values.sum() / tags.sum()) * self.singles_scale

    def _locate(self, time_ms: int) -> int:
        """Position of the first word at or after a time, by bisection."""
        if time_ms <= self.span_ms[0]:
            return 0
        if time_ms >= self.span_ms[1]:  # a later tag is damage, which counting must meet
            return len(self.words)
        low, high, found = 0, len(self.words), len(self.words)
        while low < high:
            tag = _next_tag(self.words, middle := (low + high) // 2)
            if tag is not None and tag[1] < time_ms:
                low = tag[0] + 1
            else:
                high, found = middle, found if tag is None else tag[0]
        return found
