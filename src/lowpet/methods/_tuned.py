"""Methods with one strength, which is tuned on the training subjects unless it is given."""

import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import ClassVar, NamedTuple

lazy import numpy as np
lazy from scipy.optimize import minimize_scalar

from lowpet.methods._base import Example, Method, Model
lazy from lowpet.runtime.device import Device


class Strength(NamedTuple):
    """The name of the setting to tune, and the range to search."""

    setting: str
    low: float
    high: float
    untuned: float
    whole: bool = False
    tolerance: float = 0.02  # of the search, as a share

    def best(self, errors: list[Callable[[float], float]]) -> tuple[float, float]:
        """The value with the lowest mean error, and that error."""

        def value(logarithm: float) -> float:
            return round(np.exp(logarithm)) if self.whole else float(f"{np.exp(logarithm):.3g}")

        mean = cache(lambda strength: float(np.mean([error(strength) for error in errors])))
        bounds, options = np.log([self.low, self.high]), {"xatol": self.tolerance}
        found = minimize_scalar(lambda logarithm: mean(value(logarithm)), bounds=bounds, options=options)
        return value(found.x), float(found.fun)


def squared_nrmse(image: np.ndarray, example: Example) -> float:
    """In the brain."""
    target = example.target[example.brain]
    return float(((image[example.brain] - target) ** 2).sum() / (target**2).sum())


class Tuned(Method):
    strength: ClassVar[Strength]

    @property
    def learns(self) -> bool:
        return getattr(self, self.strength.setting) is None

    @abstractmethod
    def error(self, example: Example, device: Device) -> Callable[[float], float]:
        """From a strength to the error that tuning makes least."""

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        began = time.monotonic()
        strength, error = self.strength.best([self.error(example, device) for example in train])
        training = {"nrmse": error**0.5, "images": len(train), "seconds": round(time.monotonic() - began, 1)}
        return replace(self._at(strength), subjects=tuple(sorted({each.subject for each in train})), training=training)

    def _setting(self, strength: float) -> dict[str, float]:
        return {self.strength.setting: round(strength) if self.strength.whole else strength}

    def _at(self, strength: float) -> Model:
        return Model(self.model_copy(update=self._setting(strength)), self.mr == "required")
