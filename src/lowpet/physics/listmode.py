"""A listmode scan: 32-bit PETLINK words, and what its header says about them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from lowpet.errors import InputError
from lowpet.physics.scanner import Scanner

# The top bits of a word: 01 prompt, 00 delayed, 100 time, 101 singles; the rest is skipped.
PROMPT, TAG, ADDRESS_BITS = 1 << 30, 1 << 31, (1 << 30) - 1
TIME_KIND, SINGLES_KIND, TIME_BITS = 0b100, 0b101, (1 << 29) - 1
CHUNK_WORDS = 1 << 20

# Signs that take the scanner's x, y and z to the patient's right, anterior and superior.
RAS_SIGNS = {"HFS": (-1, -1, -1), "HFP": (1, 1, -1), "FFS": (1, -1, 1), "FFP": (-1, 1, 1)}


def scanner_to_ras(orientation: str, bed_mm: float = 0.0) -> np.ndarray:
    """4x4 transform from scanner to patient coordinates."""
    transform = np.diag([*RAS_SIGNS[orientation], 1.0])
    transform[2, 3] = bed_mm
    return transform


class Words(Protocol):
    """A uint32 array, or a file that is read like one."""

    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Tracer:
    """What is known of the injection. No date is kept, since dates can identify a patient."""

    radionuclide: str | None = None
    half_life_s: float | None = None
    branching: float | None = None
    injected_bq: float | None = None
    injected_at_s: float | None = None  # relative to the scan's start, so usually negative
    weight_kg: float | None = None


@dataclass(frozen=True)
class Frame:
    """The events with start <= time < stop, and the words that hold them."""

    start_ms: int
    stop_ms: int
    words: range

    @property
    def duration_s(self) -> float:
        return (self.stop_ms - self.start_ms) / 1000


@dataclass(frozen=True, eq=False)
class Listmode:
    """An event takes the time of the last time tag before it."""

    scanner: Scanner
    words: Words
    orientation: str | None = "HFS"
    bed_mm: float = 0.0
    tracer: Tracer = Tracer()
    singles_scale: float = 8.0

    @property
    def to_ras(self) -> np.ndarray:
        if self.orientation not in RAS_SIGNS:
            found = "missing" if self.orientation is None else repr(self.orientation)
            raise InputError(f"'patient orientation' is {found}; set it to one of {', '.join(RAS_SIGNS)}")
        return scanner_to_ras(self.orientation, self.bed_mm)

    @cached_property
    def span_ms(self) -> tuple[int, int]:
        """When the scan starts and ends, by its time tags. Headers are often wrong about this."""
        if (first := self._next_tag(0)) is None:
            raise InputError(f"none of its {len(self.words):,} words is a time tag; it is empty or not listmode data")
        begin, size = len(self.words), 4096
        while (last := self._tags(begin := max(begin - size, 0), size)[1]).size == 0:
            size = min(4 * size, CHUNK_WORDS)
        if last[-1] < first[1]:
            raise InputError(f"its time tags run from {first[1]} ms back to {last[-1]} ms; the file is damaged")
        return first[1], int(last[-1]) + 1

    def frame(self, start_s: float | None = None, stop_s: float | None = None) -> Frame:
        """The part of a time window that the scan covers."""
        first_ms, end_ms = self.span_ms
        start_s, stop_s = 0.0 if start_s is None else start_s, np.inf if stop_s is None else stop_s
        if not 0 <= start_s < stop_s:
            raise InputError(f"the time window from {start_s:g} s to {stop_s:g} s is empty; need 0 <= start < stop")
        start_ms, stop_ms = (int(np.clip(np.ceil(1000 * s - 1e-6), first_ms, end_ms)) for s in (start_s, stop_s))
        if start_ms >= stop_ms:
            raise InputError(
                f"the time window from {start_s:g} s to {stop_s:g} s holds nothing; "
                f"the scan runs from {first_ms / 1000:g} s to {end_ms / 1000:g} s"
            )
        return Frame(start_ms, stop_ms, range(self._locate(start_ms), self._locate(stop_ms)))

    def spread(self, words: range, most: int, pieces: int = 32) -> list[range]:
        """Evenly spaced parts of a range that hold `most` words in all, or the whole of a shorter one."""
        if len(words) <= most:
            return [words]
        return [words[n * len(words) // pieces :][: most // pieces] for n in range(pieces)]

    def estimate_prompts(self, frame: Frame) -> float:
        """A frame's prompts to about 1 %, at once."""
        sample = [self.words[part.start : part.stop] for part in self.spread(frame.words, 1 << 17)]
        return float(np.mean(np.concatenate(sample) >> 30 == 1) * len(frame.words)) if frame.words else 0.0

    def _tags(self, begin: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        words = self.words[begin : begin + size]
        where = np.flatnonzero(words >> 29 == TIME_KIND)
        return begin + where, words[where] & TIME_BITS

    def _next_tag(self, begin: int) -> tuple[int, int] | None:
        """Position and time of the first time tag at or after a position."""
        size = 4096
        while begin < len(self.words):
            where, times_ms = self._tags(begin, size)
            if where.size:
                return int(where[0]), int(times_ms[0])
            begin, size = begin + size, min(4 * size, CHUNK_WORDS)
        return None

    def _locate(self, time_ms: int) -> int:
        """Position of the first word at or after a time, by bisection."""
        if time_ms <= self.span_ms[0]:
            return 0
        low, high, found = 0, len(self.words), len(self.words)
        while low < high:
            tag = self._next_tag(middle := (low + high) // 2)
            if tag is not None and tag[1] < time_ms:
                low = tag[0] + 1
            else:
                high, found = middle, found if tag is None else tag[0]
        return found
