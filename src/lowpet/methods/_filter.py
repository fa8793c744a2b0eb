"""Denoisers with one strength, which is tuned on the training subjects unless it is given."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from lowpet.methods._denoiser import Denoiser, Example, Model

if TYPE_CHECKING:
    from lowpet.device import Device


class Strength(NamedTuple):
    setting: str
    low: float
    high: float
    untuned: float
    whole: bool = False


class Filter(Denoiser):
    strength: ClassVar[Strength]

    input: str = "plain"
    """The reconstruction to filter."""

    @property
    def reconstructions(self) -> tuple[str, ...]:
        return (self.input,)

    @property
    def learns(self) -> bool:
        return getattr(self, self.strength.setting) is None

    def untrained(self) -> Model:
        return self._at(self.strength.untuned) if self.learns else Model(self, self.mr == "required")

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        """The strength with the lowest NRMSE in the brain."""
        import numpy as np
        from scipy.optimize import minimize_scalar

        def error(log_strength: float) -> float:
            model, squares = self._at(float(np.exp(log_strength))), []
            for example in train:
                image, target = model.method.apply(example.inputs, model, device), example.target[example.brain]
                squares.append(np.sum((image[example.brain] - target) ** 2) / np.sum(target**2))
            return float(np.sqrt(np.mean(squares)))

        best = minimize_scalar(error, bounds=np.log([self.strength.low, self.strength.high]), options={"xatol": 0.02})
        model = self._at(float(f"{np.exp(best.x):.3g}"))
        subjects = tuple(sorted({example.subject for example in train}))
        return replace(model, subjects=subjects, training={"nrmse": float(best.fun), "images": len(train)})

    def _at(self, strength: float) -> Model:
        strength = round(strength) if self.strength.whole else strength
        return Model(self.model_copy(update={self.strength.setting: strength}), self.mr == "required")
