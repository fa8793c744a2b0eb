"""The null-space network for resolution recovery, and its unconstrained twin."""

from dataclasses import replace

from pydantic import Field
lazy import numpy as np
lazy import torch
lazy from torch import nn

from lowpet.methods._denoiser import OneInput
from lowpet.methods._network import Network
lazy from lowpet.learn.data import Pair
lazy from lowpet.learn.inference import Reach
lazy from lowpet.learn.networks.nullspace import NullSpace, core
lazy from lowpet.learn.parts import Stage, adam, constant, nrmse
lazy from lowpet.runtime.device import Device


class Unconstrained(OneInput, Network):
    name = "nullspace-twin"
    reference = "da Costa-Luis 2021, chapter 4"
    mr = "unused"
    halo = 4

    input: str = "psf"
    """The reconstruction to sharpen."""
    learning_rate: float = Field(1e-3, gt=0)
    weight_penalty: float = Field(1e-4 / 19, ge=0)
    """Times the weights' L1 norm. The thesis adds 1e-4 of it to the summed NRMSE of 19 volumes."""

    def build(self) -> nn.Module:
        return core()

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        return pets

    def stages(self) -> list[Stage]:
        return [Stage(nrmse, adam, self.learning_rate, constant, penalty=self.weight_penalty)]


class Nullspace(Unconstrained):
    name = "nullspace"
    reference = "Schwab et al. 2019; da Costa-Luis 2021, chapter 4"

    fwhm_mm: float = Field(4.5, gt=0, le=30)
    """Of the blur under which the output is to equal the input."""
    iterations: int = Field(100, ge=1, le=1000)
    """Richardson-Lucy steps inside the network."""

    def build(self) -> nn.Module:
        return NullSpace(self.fwhm_mm, self.iterations)

    def adapt(self, network: nn.Module, pairs: list[Pair], voxel_mm: np.ndarray) -> None:
        network.get_buffer("voxel_mm").copy_(torch.from_numpy(voxel_mm))

    def reach(self) -> Reach:
        return replace(super().reach(), halo=12, tile=112)
