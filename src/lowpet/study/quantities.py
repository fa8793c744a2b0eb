"""Count levels and frame lists, as people write them."""

import re
from dataclasses import dataclass

from lowpet.runtime.errors import InputError

_MULTIPLES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_NUMBER = r"(\d+\.?\d*|\.\d+)"
MOST_FRAMES = 500


@dataclass(frozen=True)
class Level:
    """A number of prompts, or a fraction of a scan's."""

    value: float
    is_fraction: bool = False

    @classmethod
    def parse(cls, text: object) -> Level:
        """30M, 30 M, 3e7, 30000000 or 300k; 10% or 0.1."""
        found = re.fullmatch(rf"({_NUMBER}(e[+-]?\d+)?)(?P<unit>[kmg%]?|pct)", re.sub(r"[\s_]", "", str(text).lower()))
        if not found or not 0 < (number := float(found[1])) < 1e12:
            raise InputError(f"{text!r} is not a count level; write counts as 30M or 3e7, or a fraction as 10%")
        if found["unit"] in ("%", "pct"):
            return cls(number / 100, True)
        if number == 1 and not found["unit"]:
            raise InputError("a count level of 1 could mean one event or the whole scan; write 100% for the whole")
        return cls(number * _MULTIPLES[found["unit"]], number < 1 and not found["unit"])

    def __str__(self) -> str:
        """Its name in paths and tables."""
        if self.is_fraction:
            return f"{100 * self.value:.10g}pct"
        size, unit = next((pair for pair in ((1e6, "M"), (1e3, "k")) if self.value >= pair[0]), (1, ""))
        return f"{self.value / size:.10g}{unit}"

    def counts(self, whole: float) -> float:
        return self.value * whole if self.is_fraction else self.value

    def fraction(self, whole: float) -> float:
        return self.value if self.is_fraction else self.value / max(whole, 1)


def parse_frames(text: str) -> list[tuple[float, float]]:
    """Start and stop in seconds, from '0-60, 60-180' or '6x10, 4x60'. Counted frames follow on from the last."""
    frames: list[tuple[float, float]] = []
    for item in re.split(r"[,;\s]+", re.sub(r"\s*([-x*])\s*", r"\1", text.strip().lower())):
        if span := re.fullmatch(rf"{_NUMBER}-{_NUMBER}", item):
            frames.append((float(span[1]), float(span[2])))
        elif run := re.fullmatch(rf"([1-9]\d*)[x*]{_NUMBER}", item):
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
