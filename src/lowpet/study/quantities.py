"""Count levels, as people write them."""

import re
from dataclasses import dataclass

from lowpet.runtime.errors import InputError
from lowpet.scanner.frame import NUMBER

_MULTIPLES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


@dataclass(frozen=True)
class Level:
    """A number of prompts, or a fraction of a scan's."""

    value: float
    is_fraction: bool = False

    @classmethod
    def parse(cls, text: object) -> Level:
        """30M, 30 M, 3e7, 30000000 or 300k; 10% or 0.1."""
        found = re.fullmatch(rf"({NUMBER}(e[+-]?\d+)?)(?P<unit>[kmg%]?|pct)", re.sub(r"[\s_]", "", str(text).lower()))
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
