"""Networks that have the projector inside them."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field
lazy import numpy as np
lazy import torch

from lowpet.methods._denoiser import Example, Inputs, Model
from lowpet.methods._trained import Trained
from lowpet.methods.reconstruction._from_counts import FromCounts
lazy from lowpet.learn.losses import mse
lazy from lowpet.learn.networks.unrolled import Stepwise
lazy from lowpet.learn.parts import Stage, adam, given, warm_cosine
lazy from lowpet.learn.unrolling import EndToEnd, Layout, Lesson, Run, Sequential, reconstruct
lazy from lowpet.runtime.device import Device


class UnrolledMethod(FromCounts, Trained):
    batch: int = Field(3, ge=1, le=127)
    """Boxes in each step or, in 2D, slices; those are rounded up to an odd number."""
    patch: int = Field(32, ge=12)
    """In 3D: the edge of the boxes in which the network works during training. The rest gets plain EM."""
    learning_rate: float = Field(1e-3, gt=0)
    """At the peak of the schedule."""
    conserve_mm: float = Field(0.0, ge=0, le=0)
    """The counts hold its activity."""

    @property
    def sequential(self) -> bool:
        return False

    @property
    def splits_counts(self) -> bool:
        return not self.sequential

    def stage(self) -> Stage:
        """How it is trained: all at once, or each step."""
        return Stage(mse if self.sequential else given, adam, self.learning_rate, warm_cosine, clip=1.0)

    def _run(self, inputs: Inputs, device: Device) -> Run:
        layout = Layout(self.rebinned, getattr(self, "subsets", 1), getattr(self, "start_iterations", 0))
        return Run(self.problem(inputs, device), layout)

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        def lesson(example: Example) -> Lesson:
            problem = (run := self._run(example.inputs, device)).problem
            target = torch.from_numpy(problem.image(example.target / problem.level)).to(problem.counts)
            return Lesson(run, None if example.self_supervised else target, problem.image(example.brain))

        given = [*map(lesson, train)], [*map(lesson, validation)], self.patch, self.batch, seed
        torch.manual_seed(seed)
        network = self.build()
        if not isinstance(network, Stepwise):
            return self.trained(network, [self.stage()], EndToEnd(*given), train, validation, device, checkpoint)
        task = Sequential(*given, fused=len(network.log_strengths) > 0)
        stages = [replace(self.stage(), enter=partial(task.enter, step)) for step in range(network.steps)]
        return self.trained(network, stages, task, train, validation, device, checkpoint)

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        run, network = self._run(inputs, device), self.loaded(model).to(device.networks)
        wanted = None if inputs.wanted is None else run.problem.image(inputs.wanted)
        if not model.training.get("self_supervised"):
            return run.problem.result(reconstruct(network, run, wanted))
        # It has learned from half of the counts, so each half is reconstructed on its own.
        first, second = (reconstruct(network, Run(half, run.layout, run), wanted) for half in run.problem.split(0.5, 0))
        return run.problem.result((first + second) / 2)


class UnrolledEm(UnrolledMethod):
    subsets: int = Field(6, ge=1, le=252)
    start_iterations: int = Field(0, ge=0, le=100)
    """Of OSEM, for the first image; with none it is uniform."""
    strength: float = Field(1.0, ge=0)
    """Of the network's pull at a typical voxel, before any learned factor. With 0 the updates are OSEM's."""
