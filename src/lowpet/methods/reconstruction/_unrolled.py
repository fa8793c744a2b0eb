"""Networks that have the projector inside them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field
lazy import numpy as np
lazy import torch

from lowpet.methods._base import Example, Model
from lowpet.methods._cost import Size
from lowpet.methods._reconstruction import PsfMm, Request, Solution, Subsets
from lowpet.methods.reconstruction._guided import LearnedReconstruction, example_problem, problem_for
lazy from lowpet.learn.losses import mse
lazy from lowpet.learn.networks.unrolled import Stepwise
lazy from lowpet.learn.parts import Stage, adam, loss_as_given, warm_cosine
lazy from lowpet.learn.unrolling import EndToEnd, Sequential, TrainingScan, UnrolledProblem, Unrolling, reconstruct
lazy from lowpet.runtime.device import Device


class UnrolledMethod(LearnedReconstruction):
    purpose = "Unrolled networks"

    psf_mm: PsfMm = 2.5
    batch: int = Field(3, ge=1, le=127)
    """Each training step has this many boxes or, in 2D, slices; those are rounded up to an odd number."""
    patch: int = Field(32, ge=12)
    """In 3D training, the network works in boxes with an edge of this many voxels. The rest gets plain EM."""
    learning_rate: float = Field(1e-3, gt=0)
    """The learning rate peaks at this value."""

    @property
    def sequential(self) -> bool:
        return False

    @property
    def splits_counts(self) -> bool:
        return not self.sequential

    def stage(self) -> Stage:
        """How it is trained: all at once, or each step."""
        return Stage(mse if self.sequential else loss_as_given, adam, self.learning_rate, warm_cosine, clip=1.0)

    def layout(self) -> Unrolling:
        return Unrolling(self.rebinned, 1, 0)

    def step_s(self, size: Size) -> float:
        return 1 + 0.2 * self.network_passes * (not self.sequential)

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        def scan(example: Example) -> TrainingScan:
            problem = example_problem(self, example, device)
            target = torch.from_numpy(problem.image(example.target / problem.level)).to(problem.counts)
            run = UnrolledProblem(problem, self.layout())
            return TrainingScan(run, None if example.self_supervised else target, problem.image(example.brain))

        given = [*map(scan, train)], [*map(scan, validation)], self.patch, self.batch, seed
        torch.manual_seed(seed)
        network = self.build()
        if not isinstance(network, Stepwise):
            return self.trained(network, [self.stage()], EndToEnd(*given), train, validation, device, checkpoint)
        task = Sequential(*given, fused=len(network.log_strengths) > 0)
        stages = [replace(self.stage(), enter=partial(task.enter, step)) for step in range(network.steps)]
        return self.trained(network, stages, task, train, validation, device, checkpoint)

    def solve(self, request: Request, model: Model, device: Device) -> Solution:
        problem = problem_for(self, request.acquisition, request.mr, device)
        network: Any = self.loaded(model).to(device.networks)
        wanted = None if request.wanted is None else problem.image(request.wanted)
        runs, steps = [UnrolledProblem(problem, self.layout())], getattr(network, "steps", 0)
        if model.training.get("self_supervised"):  # it has learned from half of the counts
            runs = [UnrolledProblem(half, self.layout(), runs[0]) for half in problem.split(0.5, 0)]

        def after(iterations: int) -> np.ndarray:
            network.steps = steps * iterations // self.iteration_count
            return problem.result(torch.stack([reconstruct(network, run, wanted) for run in runs]).mean(0))

        return Solution(list(map(after, request.iterations)))


class UnrolledEm(UnrolledMethod):
    """Each update is EM's, fused with a network's estimate z of the image:

    x' = argmax over x of  s (x_EM log x - x) - strength / 2 * (x - z)^2,  voxel by voxel, with sensitivity s.
    """

    subsets: Subsets = 6
    start_iterations: int = Field(0, ge=0, le=100)
    """The first image is OSEM's after this many iterations; with none it is uniform."""
    strength: float = Field(1.0, ge=0)
    """The network's estimate has this weight at a typical voxel, before any learned factor. With 0 it is OSEM."""

    @property
    def network_passes(self) -> int:
        return self.iteration_count * self.subsets

    def layout(self) -> Unrolling:
        return Unrolling(self.rebinned, self.subsets, self.start_iterations)

    def step_s(self, size: Size) -> float:
        return super().step_s(size) + 2 * size.projection_s * self.start_iterations * self.splits_counts
