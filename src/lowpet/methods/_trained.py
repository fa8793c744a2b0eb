"""Denoisers that have weights."""

from abc import abstractmethod
from contextlib import nullcontext
from pathlib import Path

from pydantic import Field
lazy import torch
lazy from torch import nn

from lowpet.methods._denoiser import Denoiser, Example, Model
from lowpet.runtime.errors import InputError
lazy from lowpet.learn.parts import Stage
lazy from lowpet.learn.step import Task
lazy from lowpet.learn.training import Budget, still_improving, train_network
lazy from lowpet.runtime.device import Device


class Trained(Denoiser):
    validates = True

    steps: int = Field(1000, ge=1)
    """Training steps. The learning rate's schedule spans them."""
    minutes: float | None = Field(None, gt=0)
    """Stop after this much training time, even if steps remain."""
    patience: int | None = Field(None, ge=1)
    """End a stage after this many steps without a better validation loss."""
    bfloat16: bool = False
    """Train twice as fast on a processor that has it. Scores then differ by a percent or two between machines."""
    conserve_mm: float = Field(20.0, ge=0, le=200)
    """The output keeps the input's activity over regions of this FWHM; 0 leaves it as the network gives it."""

    @abstractmethod
    def build(self) -> nn.Module:
        """With fresh weights. It maps (batch, channels, *space) to (batch, outputs, *space); the first is the image."""

    @property
    def learns(self) -> bool:
        return True

    def runs_on(self, device: Device) -> str:
        return device.card

    def parameter_count(self) -> int:
        with torch.device("meta") if self.uses_counts == "always" else nullcontext():  # some would fill gigabytes
            return sum(weights.numel() for weights in self.build().parameters())

    def loaded(self, model: Model) -> nn.Module:
        damaged = InputError(f"the model's weights do not fit a {self.name} with its settings; it is damaged")
        if self.uses_counts == "always" and self.parameter_count() > sum(each.size for each in model.weights.values()):
            raise damaged  # before building what a small file may only claim to hold
        network = self.build()
        try:
            network.load_state_dict({name: torch.tensor(values) for name, values in model.weights.items()})
        except RuntimeError:
            raise damaged from None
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
            voxel_mm=tuple(train[0].inputs.pets[0].voxel_mm.round(5).tolist()),
            training=record
            | {
                "device": device.card,
                "parameters": parameters,
                "images": len(train),
                "self_supervised": train[0].self_supervised,
                "still_improving": still_improving(record["history"], train[0].self_supervised),
            },
        )
