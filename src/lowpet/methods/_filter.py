"""Denoisers with one strength, which is tuned on the training subjects unless it is given."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import ClassVar, NamedTuple

lazy import numpy as np
lazy from scipy.optimize import minimize_scalar

from lowpet.methods._denoiser import Example, Model, OneInput
lazy from lowpet.runtime.device import Device


class Strength(NamedTuple):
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


class Filter(OneInput):
    strength: ClassVar[Strength]

    @property
    def learns(self) -> bool:
        return getattr(self, self.strength.setting) is None

    def untrained(self) -> Model:
        return self._at(self.strength.untuned) if self.learns else Model(self, self.mr == "required")

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        began = time.monotonic()
        strength, error = self.strength.best([self.error(example, device) for example in train])
        training = {"nrmse": error**0.5, "images": len(train), "seconds": round(time.monotonic() - began, 1)}
        return replace(self._at(strength), subjects=tuple(sorted({each.subject for each in train})), training=training)

    def error(self, example: Example, device: Device) -> Callable[[float], float]:
        """From a strength to the squared NRMSE in the brain."""
        target = example.target[example.brain]

        def squared(strength: float) -> float:
            image = (model := self._at(strength)).method.apply(example.inputs, model, device)
            return float(((image[example.brain] - target) ** 2).sum() / (target**2).sum())

        return squared

    def _at(self, strength: float) -> Model:
        strength = round(strength) if self.strength.whole else strength
        return Model(self.model_copy(update={self.strength.setting: strength}), self.mr == "required")
