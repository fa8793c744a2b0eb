"""Reconstructions with one strength. It is given, tuned on training subjects, or found from held-out counts."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

lazy from torch import Tensor

from lowpet.methods._base import Example, Model
from lowpet.methods._cost import Cost, Size
from lowpet.methods._reconstruction import Iterations, PsfMm, Reconstruction, Request, Solution, Subsets
from lowpet.methods._tuned import Tuned, squared_nrmse
from lowpet.methods.reconstruction._guided import example_problem, held_cost, problem_for
lazy from lowpet.recon.problem import Problem
lazy from lowpet.runtime.device import Device

_KEPT = 0.8  # of the counts, while a strength is sought
_TRIALS = 12  # strengths that a search tries, at most


class Regularised(Reconstruction, Tuned):
    """A subclass supplies `solver`, and names the `strength` to tune."""

    purpose = "Regularised reconstructions"

    psf_mm: PsfMm = 2.5
    iterations: Iterations = 7
    subsets: Subsets = 14

    @property
    def splits_counts(self) -> bool:
        return True

    @abstractmethod
    def solver(self, problem: Problem, iterations: Sequence[int]) -> Callable[[float], list[Tensor]]:
        """From a strength to the images of these iterations."""

    def untrained(self) -> Model:
        return Model(self, self.mr == "required")

    def _held_out_error(self, problem: Problem) -> Callable[[float], float]:
        seen, unseen = problem.split(_KEPT, 0)
        solve = self.solver(seen, [self.iterations])
        return lambda strength: float(unseen.negative_log_likelihood(solve(strength)[0]))

    def error(self, example: Example, device: Device) -> Callable[[float], float]:
        problem = example_problem(self, example, device)
        if example.self_supervised:
            return self._held_out_error(problem)
        solve, volume = self.solver(problem, [self.iterations]), problem.geometry.to_image
        return lambda strength: squared_nrmse(volume(problem.result(solve(strength)[0])).data, example)

    def solve(self, request: Request, model: Model, device: Device) -> Solution:
        problem = problem_for(self, request.acquisition, request.mr, device)
        strength, chosen = getattr(self, self.strength.setting), {}
        if strength is None:
            chosen = self._setting(strength := self.strength.best([self._held_out_error(problem)])[0])
        return Solution(list(map(problem.result, self.solver(problem, request.iterations)(strength))), chosen=chosen)

    def cost(self, size: Size) -> Cost:
        once = super().cost(size) + Cost(7 * size.data_mb + 60 * size.image_mb, 20)
        return once.repeated(1 + _TRIALS * self.learns)

    def fit_cost(self, size: Size, examples: int) -> Cost:
        return held_cost(self, size, examples) + Cost(0, _TRIALS * examples * super().cost(size).core_s)
