"""Training data for image-to-image networks."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lowpet.image.masks import bounding_box
from lowpet.learn.inference import module_device, predict
from lowpet.learn.parts import Loss, nrmse

_MARGIN = 16  # voxels round the brain, so that the network also meets scalp and air


@dataclass(frozen=True, eq=False)
class Pair:
    channels: Tensor  # (channels, x, y, z)
    target: Tensor  # (x, y, z)
    brain: Tensor
    share: float  # how often it is drawn, relative to the others

    @classmethod
    def cropped(cls, channels: np.ndarray, target: np.ndarray, brain: np.ndarray, share: float) -> "Pair":
        box = bounding_box(brain, _MARGIN)
        return cls(torch.tensor(channels[:, *box]), torch.tensor(target[box]).float(), torch.tensor(brain[box]), share)


class Patches:
    """Random patches, or whole volumes, mirrored left to right half the time. A step's number fixes its batch."""

    def __init__(
        self, train: list[Pair], validation: list[Pair], patch: int | None, batch: int, halo: int, seed: int
    ) -> None:
        self._train, self._validation, self._halo, self._seed = train, validation, halo, seed
        self._batch = batch if patch else 1
        self._patch = patch and min(patch, *(size for pair in train for size in pair.target.shape))
        self._centres = [pair.brain.nonzero().numpy()[::7] for pair in train]
        self._shares = np.array([pair.share for pair in train]) / sum(pair.share for pair in train)

    def identity(self) -> str:
        """Changes whenever the batches would."""
        digest = hashlib.sha256(repr((self._patch, self._batch, self._seed, self._shares.tolist())).encode())
        for pair in self._train + self._validation:
            digest.update(pair.channels.contiguous().numpy().data)
            digest.update(pair.target.contiguous().numpy().data)
        return digest.hexdigest()

    def training_loss(self, network: nn.Module, loss: Loss, step: int) -> Tensor:
        channels, target = (part.to(module_device(network)) for part in self.batch(step))
        output = network(channels.contiguous(memory_format=torch.channels_last_3d))[:, 0]
        # Near a patch's edge the network sees padding where the volume has voxels.
        edge = self._halo if self._patch else 0
        inner = (slice(None), *[slice(edge, -edge or None)] * 3)
        return loss(output[inner], target[inner])

    def validation_loss(self, network: nn.Module) -> float:
        """The NRMSE in the brain, whatever the training loss, so that stages can be compared."""
        errors = [
            nrmse(predict(network, pair.channels, self._halo)[pair.brain], pair.target[pair.brain])
            for pair in self._validation
        ]
        return float(torch.stack(errors).mean())

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self._seed, step])
        channels: list[Tensor] = []
        targets: list[Tensor] = []
        for index in rng.choice(len(self._train), self._batch, p=self._shares):
            pair, box = self._train[index], [slice(None)] * 3
            if self._patch:
                size = np.array(pair.target.shape)
                # A batch's first patch is always in the brain: a relative loss needs some signal.
                in_brain = not targets or rng.random() < 0.75
                centre = rng.choice(self._centres[index]) if in_brain else rng.integers(size)
                box = [
                    slice(low, low + self._patch) for low in np.clip(centre - self._patch // 2, 0, size - self._patch)
                ]
            mirror = [-3] if rng.random() < 0.5 else []
            channels.append(pair.channels[:, *box].flip(mirror))
            targets.append(pair.target[*box].flip(mirror))
        return torch.stack(channels), torch.stack(targets)
