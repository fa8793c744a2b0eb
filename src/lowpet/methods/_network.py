"""Denoisers that are image-to-image networks. They share one training loop and one way of inference."""

from abc import abstractmethod
from pathlib import Path

lazy import numpy as np
lazy import torch

from lowpet.methods._denoiser import Example, Inputs, Model
from lowpet.methods._patches import OnPatches
from lowpet.methods._trained import Trained
lazy from lowpet.image.gaussian import blur, conserved
lazy from lowpet.image.masks import bounding_box, foreground, standardised
lazy from lowpet.learn.data import Pair
lazy from lowpet.learn.inference import predict
lazy from lowpet.runtime.device import Device


class Network(Trained, OnPatches):
    """PET images and the target are divided by one scale for each volume, and the output is multiplied by it."""

    @abstractmethod
    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        """The network's inputs, from scaled PET images and a standardised MR."""

    def variants(self, inputs: Inputs) -> list[tuple[float, Inputs]]:
        """The forms in which an example is shown in training, each with its share. The first is the usual one."""
        return [(1.0, inputs)]

    def prepared(self, inputs: Inputs, device: Device) -> tuple[np.ndarray, float]:
        """Stacked channels, and the scale: the first PET's standard deviation in the head.

        Taken over the whole grid it would depend on how much empty space the grid has.
        """
        head = foreground(inputs.pets[0])
        scale = float(inputs.pets[0].data[head].std()) or 1.0
        mr = None if inputs.mr is None else standardised(inputs.mr.data, head)
        return np.stack(self.channels([pet.data / np.float32(scale) for pet in inputs.pets], mr, device)), scale

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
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
        return self.fit_pairs(pairs, checks, train, validation, seed, device, checkpoint)

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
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
            image = predict(self.loaded(model).to(device.networks), torch.from_numpy(channels), self.reach(), box)[0]
            out = image.clamp_(min=0).numpy() * np.float32(scale)
            # On heads unlike those that it learned from, a network can lose a tenth of the activity.
            if self.conserve_mm:
                out = conserved(out * near, pet.data, self.conserve_mm, pet.voxel_mm, floor=0.05 * scale)
        return out * near
