"""Denoisers that are image-to-image networks. They share one training loop and one way of inference."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from lowpet.methods._denoiser import Denoiser, Example, Inputs, Model

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

    from lowpet.device import Device
    from lowpet.learn.parts import Stage


class Network(Denoiser):
    """PET images and the target are divided by one scale for each volume, and the output is multiplied by it."""

    validates = True
    halo: ClassVar[int]  # how many voxels away an input can still change the output

    steps: int = Field(1000, ge=1)
    """Training steps. The learning rate's schedule spans them."""
    minutes: float | None = Field(None, gt=0)
    """Stop after this much training time, even if steps remain."""
    patch: int | None = Field(32, ge=12)
    """Edge of the training patches, in voxels; null trains on one whole volume at a time."""
    batch: int = Field(4, ge=1)
    """Patches in each step."""
    conserve_mm: float = Field(20.0, ge=0, le=200)
    """The output keeps the input's activity over regions of this FWHM; 0 leaves it as the network gives it."""

    @abstractmethod
    def build(self) -> nn.Module:
        """With fresh weights. It maps (batch, channels, x, y, z) to (batch, 1, x, y, z)."""

    @abstractmethod
    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        """The network's inputs, from scaled PET images and a standardised MR."""

    @abstractmethod
    def stages(self) -> list[Stage]:
        """How it is trained."""

    def variants(self, inputs: Inputs) -> list[tuple[float, Inputs]]:
        """The forms in which an example is shown in training, each with its share. The first is the usual one."""
        return [(1.0, inputs)]

    @property
    def learns(self) -> bool:
        return True

    def runs_on(self, device: Device) -> str:
        return device.card

    def parameter_count(self) -> int:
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
        network = self.build().to(device.networks)
        data = Patches(pairs, checks, self.patch, self.batch, self.halo, seed)
        record = train_network(network, self.stages(), data, Budget(self.steps, self.minutes), checkpoint)
        return Model(
            method=self,
            uses_mr=train[0].inputs.mr is not None,
            weights={name: values.cpu().contiguous().numpy() for name, values in network.state_dict().items()},
            subjects=tuple(sorted({example.subject for example in train + validation})),
            voxel_mm=tuple(train[0].inputs.pets[0].voxel_mm.round(5).tolist()),
            training=record | {"device": device.card},
        )

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        import numpy as np
        import torch

        from lowpet.errors import InputError
        from lowpet.image.gaussian import blur, conserved
        from lowpet.image.masks import bounding_box
        from lowpet.learn.inference import predict

        network = self.build()
        try:
            network.load_state_dict({name: torch.tensor(values) for name, values in model.weights.items()})
        except RuntimeError:
            raise InputError(f"the model's weights do not fit a {self.name} with its settings; it is damaged") from None
        # Far from any activity, such as outside the reconstructed circle, the answer is zero and not the net's bias.
        pet = inputs.pets[0]
        near = blur(pet.data != 0, 4.0, 1.0) > 0
        out = np.zeros(near.shape, np.float32)
        if near.any():
            channels, scale = self.prepared(inputs, device)
            box = bounding_box(near, self.halo)
            image = predict(network.to(device.networks), torch.from_numpy(channels[:, *box]), self.halo)
            out[box] = image.clamp_(min=0).numpy() * np.float32(scale)
            # On heads unlike those that it learned from, a network can lose a tenth of the activity.
            if self.conserve_mm:
                out = conserved(out * near, pet.data, self.conserve_mm, pet.voxel_mm, floor=0.05 * scale)
        return out * near
