"""Training data for image-to-image networks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lowpet.image.masks import bounding_box
from lowpet.learn.blocks import fitted
from lowpet.learn.inference import ReceptiveField, as_input, predict
from lowpet.learn.parts import nrmse
from lowpet.learn.step import data_hash

_MARGIN = 16  # voxels round the brain, so that the network also meets scalp and air


@dataclass(frozen=True, eq=False)
class Pair:
    channels: Tensor  # (channels, x, y, z)
    target: Tensor  # (x, y, z)
    brain: Tensor
    share: float  # how often it is drawn, relative to the others

    @classmethod
    def cropped(cls, channels: np.ndarray, target: np.ndarray, brain: np.ndarray, share: float) -> Pair:
        box = bounding_box(brain, _MARGIN)
        return cls(torch.tensor(channels[:, *box]), torch.tensor(target[box]).float(), torch.tensor(brain[box]), share)


class Patches:
    """Random patches, or whole volumes or slices, mirrored left to right half the time. A step fixes its batch."""

    def __init__(
        self, train: list[Pair], validation: list[Pair], patch: int | None, batch: int, reach: ReceptiveField, seed: int
    ) -> None:
        self._train, self._validation, self._reach, self._seed = train, validation, reach, seed
        self._batch = batch if patch or reach.dimensions == 2 else 1
        shapes = np.array([pair.target.shape[: reach.dimensions] for pair in train])
        self._patch, self._widest = patch and min(patch, int(shapes.min())), shapes.max(axis=0).tolist()
        self._centres = [pair.brain.nonzero().numpy()[::7] for pair in train]
        self._shares = np.array([pair.share for pair in train]) / sum(pair.share for pair in train)

    def identity(self) -> str:
        tensors = (each for pair in self._train + self._validation for each in (pair.channels, pair.target))
        return data_hash((self._patch, self._batch, self._seed, self._shares.tolist()), tensors)

    def outputs(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The network's output and its target, without the edge of a patch, where it sees padding."""
        output = network(as_input(inputs, network)).float()
        edge = min(self._reach.halo, self._patch // 6) if self._patch else 0
        size = [min(made, whole - 2 * edge) for made, whole in zip(output.shape[2:], target.shape[2:], strict=True)]
        return fitted(output, size), fitted(target, size)

    def validation_loss(self, network: nn.Module) -> float:
        """The NRMSE in the brain, whatever the training loss, so that networks and stages can be compared."""
        errors = []
        for pair in self._validation:
            box = bounding_box(pair.brain.numpy())
            box = box if self._reach.dimensions == 3 else (slice(None), slice(None), box[2])
            errors.append(
                nrmse(predict(network, pair.channels, self._reach, box)[0][pair.brain], pair.target[pair.brain])
            )
        return float(torch.stack(errors).mean())

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        rng, flat = np.random.default_rng([self._seed, step]), self._reach.dimensions == 2
        channels: list[Tensor] = []
        targets: list[Tensor] = []
        for index in rng.choice(len(self._train), self._batch, p=self._shares):
            pair = self._train[index]
            size = np.array(pair.target.shape)
            # A batch's first patch is always in the brain: a relative loss needs some signal.
            in_brain = not targets or rng.random() < 0.75
            centre = self._centres[index][rng.integers(len(self._centres[index]))] if in_brain else rng.integers(size)
            box: list[slice | int] = [slice(None)] * 3
            if self._patch:
                lows = np.clip(centre - self._patch // 2, 0, size - self._patch)
                box = [slice(low, low + self._patch) for low in lows]
            if flat:
                box[2] = int(centre[2])
            mirror = [1] if rng.random() < 0.5 else []
            for pieces, whole in ((channels, pair.channels), (targets, pair.target[None])):
                piece = whole[:, *box].flip(mirror)
                pieces.append(fitted(piece, self._widest) if flat and not self._patch else piece)
        return torch.stack(channels), torch.stack(targets)
