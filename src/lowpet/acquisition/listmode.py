"""What every listmode format gives: events in time, the scanner that counted them, and the patient's place in it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lowpet.corrections.tracer import Tracer
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import warn
from lowpet.scanner.frame import Frame
from lowpet.scanner.rings import SLABS, Scanner
lazy from lowpet.acquisition.data import Acquisition, Detection
lazy from lowpet.corrections.norm import Norm
lazy from lowpet.scanner.events import Events
lazy from lowpet.scanner.geometry import Geometry
lazy from lowpet.scanner.rays import Window

Draw = Callable[[np.ndarray, int], np.ndarray]  # (words, position of the first) -> the words to count
type _Uncorrected = Acquisition  # a dataclass would import the class itself, and torch with it
SURVEY_EVENTS = 1 << 23
_OVERRUN = 0.005  # of a window; a scan often ends some milliseconds early
_TRUST = 20  # a radial bin with fewer delayeds than this stays near the fit


@dataclass(frozen=True, eq=False)
class EventCounts:
    """What one pass over some events found."""

    coarse_sinogram: np.ndarray  # (views, radial bins, slabs): all prompts
    fan_sums: np.ndarray  # the delayeds that touched each crystal
    moments: np.ndarray  # (seconds, prompts or delayeds, 4): the events in the window, and their summed x, y, z in mm
    per_second: np.ndarray  # (seconds, prompts or delayeds): all events
    singles: np.ndarray  # (2, buckets): how many singles tags, and the sum of their values
    counts: np.ndarray | None = None  # the prompts in a window: a float32 sinogram, or the weights of `events`
    events: Events | None = None
    delayeds_by_bin: np.ndarray | None = None  # by radial bin, if it is not certain which pairs are in coincidence

    @classmethod
    def zeros(cls, scanner: Scanner, crystals: tuple[int, ...], end_ms: int, buckets: int, kind: type) -> EventCounts:
        seconds = end_ms // 1000 + 1
        return cls(
            np.zeros((scanner.views, scanner.radial_bins, SLABS), kind),
            np.zeros(crystals, kind),
            np.zeros((seconds, 2, 4)),
            np.zeros((seconds, 2), np.int64),
            np.zeros((2, buckets), np.int64),
        )

    @property
    def prompts(self) -> int:
        return int(self.per_second[:, 0].sum())

    @property
    def delayeds(self) -> int:
        return int(self.per_second[:, 1].sum())

    def randoms(self, fitted: np.ndarray) -> np.ndarray:
        """The overview's randoms, from those that the crystals' singles give."""
        if self.delayeds_by_bin is None:
            return fitted
        return np.asarray(fitted * ((self.delayeds_by_bin + _TRUST) / (fitted.sum(axis=(0, 2)) + _TRUST))[:, None])

    def count_rates(self, frame: Frame, fraction: float, most: int = 60) -> list[list[float]]:
        """Rows of start in s, and prompts and delayeds per second in the scan, of which `fraction` was counted."""
        first, last = frame.start_ms // 1000, -(-frame.stop_ms // 1000)
        starts = np.arange(first, last, -(-(last - first) // most))
        edges_s = np.clip([*starts, last], frame.start_ms / 1000, frame.stop_ms / 1000)
        rates = np.add.reduceat(self.per_second[:last], starts) / (fraction * np.diff(edges_s))[:, None]
        return list(np.column_stack([edges_s[:-1], rates.round()]).tolist())


@dataclass(frozen=True, eq=False)
class Counted:
    """One frame, with a scale of 1 and no attenuation or scatter yet."""

    acquisition: _Uncorrected
    tally: EventCounts
    dead_time_factor: float | None  # None if the scan does not tell


class Listmode(ABC):
    scanner: Scanner
    tracer: Tracer
    orientation: str | None
    bed_mm: float

    @property
    @abstractmethod
    def to_ras(self) -> np.ndarray:
        """4x4 transform from scanner to patient coordinates."""

    @property
    @abstractmethod
    def span_ms(self) -> tuple[int, int]:
        """When the scan starts and ends."""

    @property
    @abstractmethod
    def detection(self) -> Detection:
        """The scanner's efficiencies, or those of its geometry alone."""

    @property
    @abstractmethod
    def lacks(self) -> set[str]:
        """The corrections that cannot be made, whatever the mu-map."""

    @property
    def timing_ps(self) -> float | None:
        """The FWHM of the time of flight, if events have one."""
        return None

    @abstractmethod
    def with_norm(self, norm: Norm) -> Listmode: ...

    @abstractmethod
    def estimate_prompts(self, frame: Frame) -> float:
        """A frame's prompts to about 1 %, at once."""

    @abstractmethod
    def tally(self, frame: Frame, window: Window | None = None, draw: Draw | None = None) -> EventCounts:
        """Without a window, memory does not depend on the frame's length."""

    @abstractmethod
    def survey(self) -> EventCounts:
        """Of about SURVEY_EVENTS events from all over the scan."""

    @abstractmethod
    def counted(self, frame: Frame, geometry: Geometry, draws: Sequence[Draw | None]) -> Iterator[Counted]: ...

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
        if end_ms + _OVERRUN * (stop_ms - start_ms) < 1000 * stop_s < np.inf:
            warn(f"the time window from {start_s:g} s to {stop_s:g} s ends with the scan, at {end_ms / 1000:g} s")
        return Frame(start_ms, stop_ms)
