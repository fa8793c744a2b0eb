"""Reconstructions with one strength. It is given, tuned on training subjects, or found from held-out counts."""

from abc import abstractmethod
from collections.abc import Callable

from pydantic import Field
lazy import numpy as np
lazy from torch import Tensor

from lowpet.methods._denoiser import Estimate, Example, Inputs, Model
from lowpet.methods._filter import Filter
from lowpet.methods.reconstruction._from_counts import FromCounts
lazy from lowpet.recon.problem import Problem
lazy from lowpet.runtime.device import Device

_KEPT = 0.8  # of the counts, while a strength is sought


class Regularised(FromCounts, Filter):
    iterations: int = Field(7, ge=1, le=10_000)
    subsets: int = Field(14, ge=1, le=252)

    @property
    def splits_counts(self) -> bool:
        return True

    @abstractmethod
    def solver(self, problem: Problem) -> Callable[[float], Tensor]:
        """From a strength to the image."""

    def untrained(self) -> Model:
        return Model(self, self.mr == "required")

    def _held_out_error(self, problem: Problem) -> Callable[[float], float]:
        seen, unseen = problem.split(_KEPT, 0)
        solve = self.solver(seen)
        return lambda strength: float(unseen.surprise(solve(strength)))

    def error(self, example: Example, device: Device) -> Callable[[float], float]:
        problem = self.problem(example.inputs, device)
        if example.self_supervised:
            return self._held_out_error(problem)
        solve, target = self.solver(problem), example.target[example.brain]
        return lambda value: float(
            np.sum((problem.result(solve(value))[example.brain] - target) ** 2) / np.sum(target**2)
        )

    def estimate(self, inputs: Inputs, model: Model, device: Device) -> Estimate:
        problem, strength = self.problem(inputs, device), getattr(self, self.strength.setting)
        if strength is None:
            strength = self.strength.best([self._held_out_error(problem)])[0]
        image = problem.result(self.solver(problem)(strength))
        return Estimate(image, used_mr=self.mr == "required", chosen={self.strength.setting: strength})
