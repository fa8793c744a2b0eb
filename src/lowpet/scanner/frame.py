"""A window of a scan's time."""

import re
from dataclasses import dataclass

from lowpet.runtime.errors import InputError

NUMBER = r"(\d+\.?\d*|\.\d+)"
MOST_FRAMES = 500


@dataclass(frozen=True)
class Frame:
    """A time frame, which holds the events with start_ms <= time < stop_ms."""

    start_ms: int
    stop_ms: int

    @property
    def duration_s(self) -> float:
        return (self.stop_ms - self.start_ms) / 1000


def parse_frames(text: str) -> list[tuple[float, float]]:
    """Start and stop in seconds, from '0-60, 60-180' or '6x10, 4x60'. Counted frames follow on from the last."""
    frames: list[tuple[float, float]] = []
    for item in re.split(r"[,;\s]+", re.sub(r"\s*([-x*])\s*", r"\1", text.strip().lower())):
        if span := re.fullmatch(rf"{NUMBER}-{NUMBER}", item):
            frames.append((float(span[1]), float(span[2])))
        elif run := re.fullmatch(rf"([1-9]\d*)[x*]{NUMBER}", item):
            start, length = frames[-1][1] if frames else 0.0, float(run[2])
            frames += [(start + n * length, start + (n + 1) * length) for n in range(min(int(run[1]), MOST_FRAMES + 1))]
        else:
            raise InputError(
                f"{item!r} is not a frame; write seconds as START-STOP or COUNTxLENGTH, such as 0-60, 4x300"
            )
        if len(frames) > MOST_FRAMES:
            raise InputError(f"{text!r} has more than the limit of {MOST_FRAMES} frames")
    for (_, previous), (start, stop) in zip([(0.0, 0.0), *frames], frames, strict=False):
        if not previous - 1e-9 <= start < stop:
            raise InputError(
                f"the frame {start:g}-{stop:g} is empty or starts before the last one ends; list them in order"
            )
    return frames
