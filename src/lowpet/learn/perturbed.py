"""How the shipped denoiser learns: patches whose MR is in place, out of place, another head's or absent."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.image.masks import bounding_box, grow
from lowpet.learn.blocks import fitted
from lowpet.learn.inference import Reach, as_input, predict
from lowpet.learn.networks.keepnet import FAR_MM, In, Out
from lowpet.learn.parts import nrmse
from lowpet.learn.prepared import guide
from lowpet.regions import Region

_MR_SHARES = {"in place": 0.45, "nearly": 0.2, "off": 0.13, "far": 0.035, "other": 0.035, "absent": 0.15}
_SHIFT_MM = {"in place": (0, 0), "nearly": (0, 1.2), "off": (1.2, 4.5), "far": (4.5, 16)}
_OUTSIDE_WEIGHT, _LESION_WEIGHT = 0.3, 5.0  # the brain's is 1
_EDGE, _COVERAGE = 2, 0.9


class _Target(IntEnum):
    IMAGE = 0
    WEIGHT = 1
    MISMATCH = 2  # -1 without MR


def loss(output: Tensor, target: Tensor) -> Tensor:
    """Each patch's weighted RMS error, the interval's quantile loss, and the cross-entropy of the MR's mismatch."""
    error, weight = output[:, Out.IMAGE] - target[:, _Target.IMAGE], target[:, _Target.WEIGHT]
    beyond = error.detach().abs() - output[:, Out.HALF_WIDTH]
    interval = (weight * torch.maximum(_COVERAGE * beyond, (_COVERAGE - 1) * beyond)).mean()
    wanted = target[:, _Target.MISMATCH]
    surprise = functional.binary_cross_entropy_with_logits(
        output[:, Out.MISMATCH], wanted.clamp(min=0), (wanted >= 0) * weight.clamp(max=1)
    )
    return ((weight * error**2).mean((1, 2, 3)) + 1e-6).sqrt().mean() + 0.3 * interval + 0.02 * surprise


@dataclass(frozen=True, eq=False)
class Scan:
    """One example, cropped to the head and in half precision."""

    fixed: Tensor  # the PET's channels, the target and the weights
    mr: Tensor | None
    centres: np.ndarray  # a sample of the brain's voxels
    brain: Tensor

    @classmethod
    def of(cls, channels: np.ndarray, target: np.ndarray, brain: np.ndarray, regions: np.ndarray, patch: int) -> "Scan":
        box = bounding_box(brain, 18)
        channels, target, brain, lesions = (
            channels[:, *box],
            target[box],
            brain[box],
            grow(regions[box] > Region.BRAIN, 2),
        )
        weight = np.where(lesions, _LESION_WEIGHT, np.where(brain, 1.0, _OUTSIDE_WEIGHT))
        weight /= np.maximum(channels[In.SMOOTHER] / 1.5, 1) ** 2  # or the hottest few lesions would be all that counts
        size = np.maximum(brain.shape, patch).tolist()
        stack = fitted(torch.from_numpy(np.concatenate([channels, [target, weight]], dtype=np.float32)), size)
        stack, mask = stack.clamp_(-1e4, 1e4).half(), fitted(torch.tensor(brain), size)
        mr = stack[In.MR : In.GUIDED].clone() if channels[In.HAS_MR].any() else None
        return cls(torch.cat([stack[: In.MR], stack[-2:]]), mr, mask.nonzero().numpy()[::31].copy(), mask)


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


def _channels(fixed: Tensor, mr: Tensor | None) -> Tensor:
    channels = torch.zeros(len(In), *fixed.shape[1:])
    channels[: In.MR] = fixed[: In.MR]
    if mr is not None:
        channels[In.MR : In.GUIDED] = mr
    return torch.from_numpy(guide(channels.numpy()))


class Perturbed:
    """A step's number fixes its batch."""

    def __init__(
        self,
        train: list[Scan],
        validation: list[Scan],
        patch: int,
        batch: int,
        reach: Reach,
        voxel_mm: np.ndarray,
        seed: int,
    ) -> None:
        self._train, self._validation, self._patch, self._batch = train, validation, patch, batch
        self._checks = [_channels(scan.fixed, scan.mr) for scan in validation]
        self._reach, self._voxel_mm, self._seed = reach, voxel_mm, seed

    def identity(self) -> str:
        digest = hashlib.sha256(repr(self._seed).encode())
        for scan in self._train + self._validation:
            for part in (scan.fixed, scan.mr):
                digest.update(b"" if part is None else part.numpy().data)
        return digest.hexdigest()

    def _corner(self, scan: Scan, rng: np.random.Generator) -> np.ndarray:
        size = np.array(scan.brain.shape)
        centre = scan.centres[rng.integers(len(scan.centres))] if rng.random() < 0.88 else rng.integers(size)
        return np.asarray(np.clip(centre - self._patch // 2, 0, size - self._patch))

    def _sample(self, rng: np.random.Generator) -> Tensor:
        scan, other = (self._train[index] for index in rng.integers(len(self._train), size=2))
        corner, kind = self._corner(scan, rng), rng.choice(list(_MR_SHARES), p=list(_MR_SHARES.values()))
        fixed = scan.fixed[:, *map(slice, corner, corner + self._patch)].float()
        mr, mismatch = None, -1.0
        if kind == "other" and other.mr is not None and other is not scan:
            mr, mismatch = _moved(other.mr, self._corner(other, rng), self._patch), 1.0
        elif kind in _SHIFT_MM and scan.mr is not None:
            direction, shift_mm = rng.normal(size=3), rng.uniform(*_SHIFT_MM[kind])
            shifted = corner + shift_mm * direction / np.linalg.norm(direction) / self._voxel_mm
            mr, mismatch = _moved(scan.mr, shifted, self._patch), min(shift_mm / FAR_MM, 1.0)
        sample = torch.cat([_channels(fixed, mr), fixed[In.MR :], torch.full_like(fixed[:1], mismatch)])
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
            target, weight = scan.fixed[In.MR :, scan.brain].float()
            errors.append(nrmse(image * weight.sqrt(), target * weight.sqrt()))
        return float(torch.stack(errors).mean())
