"""How the shipped denoiser learns: patches whose MR is in place, misleading, out of place or absent."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.image.image import Image
from lowpet.image.masks import bounding_box, grow
from lowpet.image.regions import Region
from lowpet.learn.blocks import fitted
from lowpet.learn.inference import ReceptiveField, as_input, predict
from lowpet.learn.parts import nrmse
from lowpet.learn.step import data_hash
from lowpet.methods.keepnet.inputs import guide, mr_contrast, mr_value
from lowpet.methods.keepnet.network import FAR_MM, In, Out
from lowpet.simulate.lesions import Lesion, random_field

_MR_SHARES = {"in place": 0.45, "nearly": 0.2, "off": 0.13, "far": 0.035, "other": 0.035, "absent": 0.15}
_SHIFT_MM = {"in place": (0, 0), "nearly": (0, 1.2), "off": (1.2, 4.5), "far": (4.5, 16)}
_OUTSIDE_WEIGHT, _LESION_WEIGHT = 0.3, 5.0  # the brain's is 1
_ACTIVITY_WEIGHT = 10.0  # of the squared mean error in the brain, which would otherwise leak out over its border
_COVERAGE, _LESION_COVERAGE, _LESION_INTERVAL_WEIGHT = 0.87, 0.9, 4.0
_FALSE_LESIONS = 0.8  # in a patch, on average
_EDGE, _SURROUND = 2, 8  # voxels of a patch that are not scored, and round it that the MR's contrast needs


class _Target(IntEnum):
    IMAGE = 0
    WEIGHT = 1
    REGION = 2
    MISMATCH = 3  # -1 without MR


def loss(output: Tensor, target: Tensor) -> Tensor:
    """Each patch's weighted RMS error, the interval's quantile loss, and the cross-entropy of the MR's mismatch."""
    error, weight = output[:, Out.IMAGE] - target[:, _Target.IMAGE], target[:, _Target.WEIGHT]
    region, beyond = target[:, _Target.REGION], error.detach().abs() - output[:, Out.HALF_WIDTH]
    lesion = (region == Region.HOT) | (region == Region.COLD)
    missed = beyond * (torch.where(lesion, _LESION_COVERAGE, _COVERAGE) - (beyond < 0).float())
    interval = (weight * torch.where(lesion, _LESION_INTERVAL_WEIGHT, 1.0) * missed).mean()
    activity = (error * weight.clamp(max=1) * (region > 0)).mean((1, 2, 3))
    squares = (weight * error**2).mean((1, 2, 3)) + _ACTIVITY_WEIGHT * activity**2
    wanted = target[:, _Target.MISMATCH]
    cross_entropy = functional.binary_cross_entropy_with_logits(
        output[:, Out.MISMATCH], wanted.clamp(min=0), (wanted >= 0) * weight.clamp(max=1)
    )
    return (squares + 1e-6).sqrt().mean() + 0.3 * interval + 0.02 * cross_entropy


@dataclass(frozen=True, eq=False)
class Scan:
    """One example, cropped to the head and in half precision."""

    fixed: Tensor  # the PET's channels, the target, the weights and the regions
    mr: Tensor | None
    centres: np.ndarray  # a sample of the brain's voxels
    brain: Tensor

    @classmethod
    def of(cls, channels: np.ndarray, target: np.ndarray, brain: np.ndarray, regions: np.ndarray, patch: int) -> Scan:
        box = bounding_box(brain, 18)
        channels, target, brain, regions = channels[:, *box], target[box], brain[box], regions[box]
        weight = np.where(grow(regions > Region.BRAIN, 2), _LESION_WEIGHT, np.where(brain, 1.0, _OUTSIDE_WEIGHT))
        weight /= np.maximum(channels[In.SMOOTHER] / 2, 1) ** 2  # or the hottest few lesions would be all that counts
        size = np.maximum(brain.shape, patch).tolist()
        stack = fitted(torch.from_numpy(np.concatenate([channels, [target, weight, regions]], dtype=np.float32)), size)
        stack, mask = stack.clamp_(-1e4, 1e4).half(), fitted(torch.tensor(brain), size)
        mr = stack[In.MR, None].clone() if channels[In.HAS_MR].any() else None
        return cls(torch.cat([stack[: In.MR], stack[-3:]]), mr, mask.nonzero().numpy()[::31].copy(), mask)


def _moved(maps: Tensor, corner: np.ndarray, size: int) -> Tensor:
    """A cube from a position between voxels, by cubic interpolation: linear would blur, and so give the shift away."""
    for axis, (place, length) in enumerate(zip(corner, maps.shape[1:], strict=True), 1):
        maps = maps.index_select(
            axis, torch.arange(int(place // 1) - 1, int(place // 1) + size + 2).clamp(0, length - 1)
        )
    maps = maps.float()
    for axis, t in enumerate(corner % 1, 1):
        taps = -t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, -(t**2) * (1 - t)
        maps = sum((maps.narrow(axis, n, size) * (tap / 2) for n, tap in enumerate(taps) if tap), torch.zeros(()))
    return maps


def _add_false_lesions(mr: np.ndarray, wanted: Tensor, voxel_mm: np.ndarray, rng: np.random.Generator) -> None:
    """Paints lesions into healthy brain of an MR patch with its surround, and raises their weight in `wanted`."""
    grid, inside = Image(mr, np.diag([*voxel_mm, 1])), np.zeros(mr.shape, bool)
    healthy = np.argwhere((wanted[_Target.REGION] == Region.BRAIN).numpy()[::3, ::3, ::3]) * 3 + _SURROUND
    for _ in range(rng.poisson(_FALSE_LESIONS) if len(healthy) else 0):
        centre = healthy[rng.integers(len(healthy))] + rng.uniform(-1.5, 1.5, 3)
        lumpy = rng if rng.random() < 0.6 else None
        lesion = Lesion.around(grid, centre, rng.uniform(3, 10), rng.uniform(0, 3), lumpy)
        texture = rng.uniform(0, 0.14) * random_field(lesion.depth_mm.shape, rng.uniform(1, 6), voxel_mm, rng)
        value = rng.uniform(0.2, 1.0) if rng.random() < 0.65 else rng.uniform(1.3, 2.4)
        lesion.paint(mr, mr_value(value * (1 + texture)))
        inside[lesion.box] |= lesion.depth_mm > -2
    inside = inside[*[slice(_SURROUND, -_SURROUND)] * 3]
    wanted[_Target.WEIGHT] *= torch.where(torch.from_numpy(inside) & (wanted[_Target.WEIGHT] <= 1), _LESION_WEIGHT, 1)


def _channels(fixed: Tensor, mr: Tensor | None, voxel_mm: np.ndarray) -> Tensor:
    """The MR may have a surround."""
    channels = torch.zeros(len(In), *fixed.shape[1:])
    channels[: In.MR] = fixed[: In.MR]
    if mr is not None:
        contrast = torch.from_numpy(mr_contrast(mr[0].float().numpy(), voxel_mm))
        channels[In.MR : In.HAS_MR] = fitted(torch.stack([mr[0], contrast]), list(fixed.shape[1:]))
        channels[In.HAS_MR] = 1
    return torch.from_numpy(guide(channels.numpy()))


class Perturbed:
    """A step's number fixes its batch."""

    def __init__(
        self,
        train: list[Scan],
        validation: list[Scan],
        patch: int,
        batch: int,
        reach: ReceptiveField,
        voxel_mm: np.ndarray,
        seed: int,
    ) -> None:
        self._train, self._validation, self._patch, self._batch = train, validation, patch, batch
        self._checks = [_channels(scan.fixed, scan.mr, voxel_mm) for scan in validation]
        self._reach, self._voxel_mm, self._seed = reach, voxel_mm, seed

    def identity(self) -> str:
        return data_hash(
            self._seed, (part for scan in self._train + self._validation for part in (scan.fixed, scan.mr))
        )

    def _corner(self, scan: Scan, rng: np.random.Generator) -> np.ndarray:
        size = np.array(scan.brain.shape)
        centre = scan.centres[rng.integers(len(scan.centres))] if rng.random() < 0.88 else rng.integers(size)
        return np.asarray(np.clip(centre - self._patch // 2, 0, size - self._patch))

    def _sample(self, rng: np.random.Generator) -> Tensor:
        scan, other = (self._train[index] for index in rng.integers(len(self._train), size=2))
        corner, kind = self._corner(scan, rng), str(rng.choice(list(_MR_SHARES), p=list(_MR_SHARES.values())))
        fixed = scan.fixed[:, *map(slice, corner, corner + self._patch, strict=True)].float()
        mr, mismatch, size = None, -1.0, self._patch + 2 * _SURROUND
        if kind == "other" and other.mr is not None and other is not scan:
            mr, mismatch = _moved(other.mr, self._corner(other, rng) - _SURROUND, size), 1.0
        elif kind in _SHIFT_MM and scan.mr is not None:
            direction, shift_mm = rng.normal(size=3), rng.uniform(*_SHIFT_MM[kind])
            shifted = corner + shift_mm * direction / np.linalg.norm(direction) / self._voxel_mm
            mr, mismatch = _moved(scan.mr, shifted - _SURROUND, size), min(shift_mm / FAR_MM, 1.0)
            _add_false_lesions(mr[0].numpy(), fixed[In.MR :], self._voxel_mm, rng)
        channels = _channels(fixed, mr, self._voxel_mm)
        sample = torch.cat([channels, fixed[In.MR :], torch.full_like(fixed[:1], mismatch)])
        sample = sample.flip([axis for axis in (1, 2, 3) if rng.random() < 0.5])
        return sample.transpose(1, 2) if rng.random() < 0.5 else sample

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self._seed, step])
        samples = torch.stack([self._sample(rng) for _ in range(self._batch)])
        return samples[:, : len(In)], samples[:, len(In) :]

    def outputs(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        size = [self._patch - 2 * _EDGE] * 3
        return fitted(network(as_input(inputs, network)), size), fitted(target, size)

    def validation_loss(self, network: nn.Module) -> float:
        """The NRMSE under the loss's weights, in the brain, with the MR in place."""
        errors = []
        for scan, channels in zip(self._validation, self._checks, strict=True):
            image = predict(network, channels, self._reach, bounding_box(scan.brain.numpy()))[Out.IMAGE][scan.brain]
            target, weight, _ = scan.fixed[In.MR :, scan.brain].float()
            errors.append(nrmse(image * weight.sqrt(), target * weight.sqrt()))
        return float(torch.stack(errors).mean())
