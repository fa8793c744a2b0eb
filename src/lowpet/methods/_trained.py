"""Methods that have weights."""

from abc import abstractmethod
from pathlib import Path

from pydantic import Field
lazy import torch
lazy from torch import nn

from lowpet.methods._base import Example, Method, Model
from lowpet.methods._cost import NETWORK_MB, Cost, Size
from lowpet.methods._denoiser import Denoiser
from lowpet.runtime.errors import InputError
lazy from lowpet.learn.parts import Stage
lazy from lowpet.learn.step import Task
lazy from lowpet.learn.training import Budget, still_improving, train_network
lazy from lowpet.runtime.device import Device


class Learned(Method):
    validates = True

    steps: int = Field(1000, ge=1)
    """It trains for this many steps, which the learning rate's schedule spans."""
    minutes: float | None = Field(None, gt=0)
    """Training stops after this much time, even if steps remain. Each stage gets its share of it."""
    patience: int | None = Field(None, ge=1)
    """A stage of training ends after this many steps without a better validation loss."""
    bfloat16: bool = False
    """It trains in bfloat16: twice as fast where the processor has it, with scores a percent or two apart."""

    @abstractmethod
    def build(self) -> nn.Module:
        """With fresh weights. It maps (batch, channels, *space) to (batch, outputs, *space); the first is the image."""

    @property
    def learns(self) -> bool:
        return True

    def runs_on(self, device: Device) -> str:
        return device.card

    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in self.build().parameters())

    def voxels_per_step(self, size: Size) -> float:
        """That the network sees in one step of training."""
        return size.image_mb / 4e-6

    def within_budget(self, step_s: float, size: Size) -> float:
        """The core seconds of training, at this many for each step."""
        return min(self.steps * step_s, 60 * size.threads * (self.minutes or float("inf")))

    def damaged(self) -> InputError:
        return InputError(f"the model's weights do not fit a {self.name} with its settings; it is damaged")

    def loaded(self, model: Model) -> nn.Module:
        network = self.build()
        try:
            network.load_state_dict({name: torch.tensor(values) for name, values in model.weights.items()})
        except RuntimeError:
            raise self.damaged() from None
        return network

    def trained(
        self,
        network: nn.Module,
        stages: list[Stage],
        task: Task,
        train: list[Example],
        validation: list[Example],
        device: Device,
        checkpoint: Path | None,
    ) -> Model:
        budget, recipe = (
            Budget(self.steps, self.minutes, self.patience, self.bfloat16),
            self.model_dump_json(exclude={"minutes"}),
        )
        record = train_network(network.to(device.networks), stages, task, budget, checkpoint, recipe)
        parameters = sum(weights.numel() for weights in network.parameters())
        return Model(
            method=self,
            uses_mr=train[0].inputs.mr is not None,
            weights={name: values.cpu().contiguous().numpy() for name, values in network.state_dict().items()},
            subjects=tuple(sorted({example.subject for example in train + validation})),
            voxel_mm=train[0].voxel_mm,
            training=record
            | {
                "device": device.card,
                "parameters": parameters,
                "images": len(train),
                "self_supervised": train[0].self_supervised,
                "still_improving": still_improving(record["history"], train[0].self_supervised),
            },
        )


class Trained(Denoiser, Learned):
    """A denoiser with weights. A subclass supplies `build`, `fit` and `apply`."""

    purpose = "Networks that denoise images"

    conserve_mm: float = Field(20.0, ge=0, le=200)
    """The output keeps the input's activity over regions of this FWHM; with 0 it is neither rescaled nor guarded."""

    def cost(self, size: Size) -> Cost:
        return Cost(NETWORK_MB + 18 * size.image_mb, 5 + 4 * size.image_mb)

    def fit_cost(self, size: Size, examples: int) -> Cost:
        voxels = self.voxels_per_step(size)
        training = Cost(NETWORK_MB + 2e-3 * voxels, self.within_budget(2.5e-6 * voxels, size))
        return super().fit_cost(size, examples) + training
