"""A window of a scan's time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Frame:
    """A time frame, which holds the events with start_ms <= time < stop_ms."""

    start_ms: int
    stop_ms: int

    @property
    def duration_s(self) -> float:
        return (self.stop_ms - self.start_ms) / 1000
