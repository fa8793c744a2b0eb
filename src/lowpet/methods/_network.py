"""Denoisers that are image-to-image networks. They share one training loop and one way of inference."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from lowpet.methods._denoiser import Denoiser, Example, Inputs, Model

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

    from lowpet.device import Device
    from lowpet.learn.data import Pair
    from lowpet.learn.inference import Reach
    from lowpet.learn.parts import Stage


class Network(Denoiser):
    """PET images and the target are divided by one scale for each volume, and the output is multiplied by it."""

    validates = True
    halo: ClassVar[int]  # how many voxels away an input can still change the output
    dimensions: ClassVar[Literal[2, 3]] = 3

    steps: int = Field(1000, ge=1)
    """Training steps. The learning rate's schedule spans them."""
    minutes: float | None = Field(None, gt=0)
    """Stop after this much training time, even if steps remain."""
    patience: int | None = Field(None, ge=1)
    """End a stage after this many steps without a better validation loss."""
    schedule: Literal["cosine", "published"] = "cosine"
    """Of the learning rate in each stage: a warm-up and a fall to zero, or what the network's authors used."""
    patch: int | None = Field(32, ge=12)
    """Edge of the training patches, in voxels; null trains on whole slices, or on one whole volume at a time."""
    batch: int = Field(4, ge=1)
    """Patches or slices in each step."""
    conserve_mm: float = Field(20.0, ge=0, le=200)
    """The output keeps the input's activity over regions of this FWHM; 0 leaves it as the network gives it."""

    @abstractmethod
    def build(self) -> nn.Module:
        """With fresh weights. It maps (batch, channels, *space) to (batch, 1, *space)."""

    @abstractmethod
    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        """The network's inputs, from scaled PET images and a standardised MR."""

    @abstractmethod
    def stages(self) -> list[Stage]:
        """How it is trained."""

    def reach(self) -> Reach:
        from lowpet.learn.inference import Reach

        return Reach(self.halo, self.dimensions, 512 if self.dimensions == 2 else 64 if self.halo < 8 else 112)

    def adapt(self, network: nn.Module, pairs: list[Pair], voxel_mm: np.ndarray) -> None:
        """Before training, put into the network's buffers what it must know of the data."""

    def variants(self, inputs: Inputs) -> list[tuple[float, Inputs]]:
        """The forms in which an example is shown in training, each with its share. The first is the usual one."""
        return [(1.0, inputs)]

    @property
    def learns(self) -> bool:
        return True

    def runs_on(self, device: Device) -> str:
        return device.card

    def parameter_count(self) -> int:
        import torch

        with torch.device("meta"):
            return sum(weights.numel() for weights in self.build().parameters())

    def prepared(self, inputs: Inputs, device: Device) -> tuple[np.ndarray, float]:
        """Stacked channels, and the scale: the first PET's standard deviation in the head.

        Taken over the whole grid it would depend on how much empty space the grid has.
        """
        import numpy as np

        from lowpet.image.masks import foreground, standardised

        head = foreground(inputs.pets[0])
        scale = float(inputs.pets[0].data[head].std()) or 1.0
        mr = None if inputs.mr is None else standardised(inputs.mr.data, head)
        return np.stack(self.channels([pet.data / np.float32(scale) for pet in inputs.pets], mr, device)), scale

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        import torch

        from lowpet.learn.data import Pair, Patches
        from lowpet.learn.parts import warm_cosine
        from lowpet.learn.training import Budget, train_network

        def pair(example: Example, inputs: Inputs, share: float) -> Pair:
            channels, scale = self.prepared(inputs, device)
            return Pair.cropped(channels, example.target / scale, example.brain, share)

        pairs = [
            pair(example, inputs, share)
            for example in train
            for share, inputs in self.variants(example.inputs)
            if share
        ]
        checks = [pair(example, example.inputs, 1.0) for example in validation]
        torch.manual_seed(seed)
        network, voxel_mm = self.build(), train[0].inputs.pets[0].voxel_mm
        self.adapt(network, pairs, voxel_mm)
        stages = [
            replace(stage, schedule=warm_cosine) if self.schedule == "cosine" else stage for stage in self.stages()
        ]
        data = Patches(pairs, checks, self.patch, self.batch, self.reach(), seed)
        budget, recipe = Budget(self.steps, self.minutes, self.patience), self.model_dump_json(exclude={"minutes"})
        record = train_network(network.to(device.networks), stages, data, budget, checkpoint, recipe)
        return Model(
            method=self,
            uses_mr=train[0].inputs.mr is not None,
            weights={name: values.cpu().contiguous().numpy() for name, values in network.state_dict().items()},
            subjects=tuple(sorted({example.subject for example in train + validation})),
            voxel_mm=tuple(voxel_mm.round(5).tolist()),
            training=record | {"device": device.card, "parameters": self.parameter_count(), "images": len(train)},
        )

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        import numpy as np
        import torch

        from lowpet.errors import InputError
        from lowpet.image.gaussian import blur, conserved
        from lowpet.image.masks import bounding_box
        from lowpet.learn.inference import predict

        with torch.device("meta"):
            network = self.build()
        try:
            weights = {name: torch.from_numpy(np.require(values, None, "W")) for name, values in model.weights.items()}
            network.load_state_dict(weights, assign=True)
        except RuntimeError:
            raise InputError(f"the model's weights do not fit a {self.name} with its settings; it is damaged") from None
        # Far from any activity, such as outside the reconstructed circle, the answer is zero and not the net's bias.
        pet = inputs.pets[0]
        near = blur(pet.data != 0, 4.0, 1.0) > 0
        out = np.zeros(near.shape, np.float32)
        if near.any():
            channels, scale = self.prepared(inputs, device)
            box = bounding_box(near)
            if inputs.wanted is not None and not self.conserve_mm:
                wanted = bounding_box(inputs.wanted)
                box = wanted if self.dimensions == 3 else (*box[:2], wanted[2])
            image = predict(network.to(device.networks), torch.from_numpy(channels), self.reach(), box)[0]
            out = image.clamp_(min=0).numpy() * np.float32(scale)
            # On heads unlike those that it learned from, a network can lose a tenth of the activity.
            if self.conserve_mm:
                out = conserved(out * near, pet.data, self.conserve_mm, pet.voxel_mm, floor=0.05 * scale)
        return out * near
