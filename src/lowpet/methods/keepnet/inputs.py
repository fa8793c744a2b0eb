"""A head's images as the shipped denoiser takes them."""

from dataclasses import dataclass

import numpy as np

from lowpet.image.gaussian import blur, smooth
from lowpet.image.image import Image
from lowpet.image.masks import Uptake, bounding_box
from lowpet.image.nlm import guided_nlm
from lowpet.methods.keepnet.network import In
from lowpet.runtime.device import CPU, Device

_MARGIN = 14  # voxels round the uptake, for a scalp and neck that have little


@dataclass(frozen=True, eq=False)
class Prepared:
    box: tuple[slice, ...]  # of the whole image; the next two are cut to it
    channels: np.ndarray  # all but GUIDED, which `guide` fills in once the MR lies where it will
    core: np.ndarray  # the voxels of high uptake
    level: float  # what the PET is divided by: about the uptake of the tissue that holds most of it
    noise: float  # the roughness in the core, as a share of the level
    litres: float  # of uptake

    @classmethod
    def of(cls, pet: Image, mr: Image | None, needed: np.ndarray | None = None) -> Prepared:
        """The box holds the uptake, and the mask `needed`."""
        uptake = Uptake.of(pet)
        level, head = uptake.level or 1.0, uptake.above()
        litres = np.count_nonzero(head) * float(pet.voxel_mm.prod()) / 1e6
        head |= not litres
        box = bounding_box(head if needed is None else head | needed, _MARGIN)
        core = uptake.above(0.6)[box] if litres else head
        channels = np.zeros((len(In), *core.shape), np.float32)
        channels[: In.MR] = _pet_channels(pet.data[box] / np.float32(level), pet.voxel_mm)
        if mr is not None:
            channels[In.MR], channels[In.HAS_MR] = _mr_channel(mr.data[box], core), 1
            channels[In.MR_CONTRAST] = mr_contrast(channels[In.MR], pet.voxel_mm)
        # For the same counts, an image that may go below zero is less rough than one in which EM has made spikes.
        noise = np.exp(np.median(channels[In.NOISE][core])) * (1 + np.mean(channels[In.PET][core] < 0))
        return cls(box, channels, core, level, float(noise), litres)


def mr_contrast(mr: np.ndarray, voxel_mm: np.ndarray) -> np.ndarray:
    """MR_CONTRAST from the channel MR: its standard score among its surroundings."""
    mean, square = smooth(np.stack([mr, mr * mr]), 16.0, voxel_mm)
    return np.asarray((mr - mean) / np.sqrt(np.maximum(square - mean**2, 0) + 0.008))


def mr_value(relative: np.ndarray) -> np.ndarray:
    """The channel MR, from an intensity over the median of the core."""
    return 2 * np.minimum(relative, np.float32(4)) - np.float32(1.5)


def guide(channels: np.ndarray, device: Device = CPU) -> np.ndarray:
    """Fill in GUIDED, if there is an MR."""
    if channels[In.HAS_MR].any():
        channels[In.GUIDED] = guided_nlm(channels[In.PET], channels[In.MR], 0.22, 7, device) - channels[In.SMOOTH]
    return channels


def _pet_channels(pet: np.ndarray, voxel_mm: np.ndarray) -> np.ndarray:
    """From PET over its level. The noise is the log of the local roughness, as it would be at an uptake of 1."""
    soft = blur(pet, 5.0, voxel_mm)
    roughness, uptake = blur(np.stack([(pet - soft) ** 2, np.abs(soft)]), 25.0, voxel_mm)
    noise = 0.5 * np.log((roughness + 1e-5) / (uptake + 0.01))
    return np.stack([pet, np.sqrt(pet.clip(min=0)), soft, blur(soft, 11.0, voxel_mm), noise])


def _mr_channel(mr: np.ndarray, core: np.ndarray) -> np.ndarray:
    mr = mr - min(float(mr.min()), 0.0)
    values = mr[core & (mr > 0)]
    return mr_value(mr / (np.median(values) if values.size else np.float32(1)))
