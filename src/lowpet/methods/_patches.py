"""Networks from images to an image, which learn on patches."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field
lazy import numpy as np
lazy import torch
lazy from torch import nn

from lowpet.methods._base import Example, Model
from lowpet.methods._cost import Size
from lowpet.methods._trained import Learned
from lowpet.scanner.rings import MMR
lazy from lowpet.learn.data import Pair, Patches
lazy from lowpet.learn.inference import ReceptiveField
lazy from lowpet.learn.parts import Stage, warm_cosine
lazy from lowpet.runtime.device import Device


class OnPatches(Learned):
    halo: ClassVar[int]  # how many voxels away an input can still change the output
    dimensions: ClassVar[Literal[2, 3]] = 3

    schedule: Literal["cosine", "published"] = "cosine"
    """In each stage the learning rate warms up and falls to zero, or does as the network's authors had it."""
    patch: int | None = Field(32, ge=12)
    """It trains on patches with an edge of this many voxels; null takes whole slices, or one volume at a time."""
    batch: int = Field(4, ge=1)
    """Each training step has this many patches or slices."""

    @abstractmethod
    def stages(self) -> list[Stage]:
        """How it is trained."""

    def reach(self) -> ReceptiveField:
        return ReceptiveField(self.halo, self.dimensions, 512 if self.dimensions == 2 else 64 if self.halo < 8 else 112)

    def adapt(self, network: nn.Module, pairs: list[Pair], voxel_mm: np.ndarray) -> None:
        """Before training, put into the network's buffers what it must know of the data."""

    def voxels_per_step(self, size: Size) -> float:
        if self.patch:
            return self.patch**self.dimensions * self.batch
        return super().voxels_per_step(size) * (self.batch / MMR.slices if self.dimensions == 2 else 1)

    def fit_pairs(
        self,
        pairs: list[Pair],
        checks: list[Pair],
        train: list[Example],
        validation: list[Example],
        seed: int,
        device: Device,
        checkpoint: Path | None,
    ) -> Model:
        """`pairs` and `checks` are the network's inputs and targets, made from `train` and `validation`."""
        torch.manual_seed(seed)
        network = self.build()
        self.adapt(network, pairs, np.array(train[0].voxel_mm))
        stages = [
            replace(stage, schedule=warm_cosine) if self.schedule == "cosine" else stage for stage in self.stages()
        ]
        data = Patches(pairs, checks, self.patch, self.batch, self.reach(), seed)
        return self.trained(network, stages, data, train, validation, device, checkpoint)
