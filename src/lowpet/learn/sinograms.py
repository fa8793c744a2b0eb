"""A rebinned scan as the direct networks take it, and training them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.learn.blocks import fitted
from lowpet.learn.inference import as_input
from lowpet.learn.parts import nrmse
from lowpet.learn.step import data_hash
from lowpet.recon.problem import Problem
from lowpet.recon.rebinning import parallel_slices
from lowpet.runtime.errors import InputError

_AT_ONCE = 16


@dataclass(frozen=True)
class FieldOfView:
    """A square round the grid's centre, and the sizes of a network's input and output."""

    width_mm: float
    slices: int
    views: int
    bins: int
    pixels: int


def _resized(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(maps[None], size, mode="bilinear", antialias=True)[0]


@dataclass(frozen=True, eq=False)
class Stack:
    """Corrected sinograms (slice, view, bin), each over its mean. Images are in units of that mean over the field."""

    field: FieldOfView
    sinograms: Tensor
    scales: Tensor  # (slice, 1, 1): from the network's units to the problem's
    across: int  # of the problem's voxels, in the field
    shape: tuple[int, ...]

    @classmethod
    def of(cls, problem: Problem, field: FieldOfView) -> Stack:
        grid = problem.geometry.grid
        if (problem.core.any(axis=2) & ~grid.disc(field.width_mm / 2)).any():
            raise InputError(f"the uptake is wider than the {field.width_mm:g} mm that this network sees")
        sinograms, bin_mm = parallel_slices(problem.model, problem.counts)
        sinograms = fitted(sinograms.permute(2, 0, 1), [round(field.width_mm / bin_mm) | 1])
        sinograms = _resized(sinograms, (field.views, field.bins))
        means = sinograms.mean((1, 2), keepdim=True)
        means = means.clamp(min=0.1 * float(means.max().clamp(min=1e-9)))  # an empty slice stays faint
        across = 2 * round(field.width_mm / grid.voxel_mm[0] / 2)
        return cls(field, sinograms / means, means / field.width_mm, across, grid.shape)

    def as_target(self, image: Tensor) -> Tensor:
        """(slice, x, y) in the network's pixels and units."""
        return _resized(fitted(image.permute(2, 0, 1), [self.across] * 2), (self.field.pixels,) * 2) / self.scales

    @torch.no_grad()
    def outputs(self, network: nn.Module, part: slice = slice(None)) -> Tensor:
        network.eval()
        sinograms, group = self.sinograms[part], self.field.slices
        groups = functional.pad(sinograms, (0, 0, 0, 0, 0, -len(sinograms) % group)).unflatten(0, (-1, group))
        images = [network(as_input(each, network))[:, :group] for each in groups.split(-(-_AT_ONCE // group))]
        return torch.cat(images).flatten(0, 1)[: len(sinograms)].float().cpu()

    def image(self, network: nn.Module) -> Tensor:
        images = _resized(self.outputs(network) * self.scales, (self.across,) * 2)
        return fitted(images, self.shape[:2]).permute(1, 2, 0)


class SinogramSlices:
    """A Task on (stack, target, the slices with brain). Half of the samples are turned by half a turn."""

    def __init__(
        self,
        train: list[tuple[Stack, Tensor, range]],
        validation: list[tuple[Stack, Tensor, range]],
        batch: int,
        seed: int,
    ) -> None:
        self._train, self._validation, self._batch, self._seed = train, validation, batch, seed

    def identity(self) -> str:
        scans = self._train + self._validation
        return data_hash(self._seed, (each for stack, target, _ in scans for each in (stack.sinograms, target)))

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        rng, inputs, targets = np.random.default_rng([self._seed, step]), [], []
        for number in rng.integers(len(self._train), size=self._batch):
            stack, target, brain = self._train[number]
            middle = rng.integers(brain.start, brain.stop) if rng.random() < 0.85 else rng.integers(len(target))
            chosen = (middle + np.arange(stack.field.slices) - stack.field.slices // 2).clip(0, len(target) - 1)
            turned = rng.random() < 0.5
            inputs.append(stack.sinograms[chosen].flip([2] * turned))
            targets.append(target[chosen].flip([1, 2] * turned))
        return torch.stack(inputs), torch.stack(targets)

    def outputs(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return network(as_input(inputs, network)).float(), target

    def validation_loss(self, network: nn.Module) -> float:
        """The NRMSE over the slices with brain, in the network's own pixels."""
        errors = []
        for stack, target, brain in self._validation:
            part = slice(brain.start, brain.stop)
            errors.append(nrmse(stack.outputs(network, part) * stack.scales[part], target[part] * stack.scales[part]))
        return float(torch.stack(errors).mean())
