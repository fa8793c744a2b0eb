"""The null-space network for resolution recovery, and its unconstrained twin."""

from dataclasses import replace

from pydantic import Field
lazy import numpy as np
lazy import torch
lazy from torch import nn

from lowpet.methods._denoiser import OneInput
from lowpet.methods._network import Network
lazy from lowpet.learn.data import Pair
lazy from lowpet.learn.inference import ReceptiveField
lazy from lowpet.learn.networks.nullspace import NullSpace, core
lazy from lowpet.learn.parts import Stage, adam, constant, nrmse
lazy from lowpet.runtime.device import Device


class Unconstrained(OneInput, Network):
    """Sharpens with the core of nullspace alone, for comparison.

        out = M(x)

    M is four 3x3x3 convolutions of 32, 32, 32 and 1 channels, with ReLUs between
    them and an ELU at the end. Unlike in nullspace, nothing ties the blurred output
    to the blurred input x.
    """

    name = "nullspace-twin"
    reference = "da Costa-Luis 2021, chapter 4"
    mr = "unused"
    halo = 4

    input: str = "psf"
    """The network sharpens the reconstruction that has this name in the config."""
    learning_rate: float = Field(1e-3, gt=0)
    """The optimiser's learning rate peaks at this value."""
    weight_penalty: float = Field(1e-4 / 19, ge=0)
    """This times the weights' L1 norm is added to the loss. The default is the thesis's 1e-4 over its 19 volumes."""

    def build(self) -> nn.Module:
        return core()

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        return pets

    def stages(self) -> list[Stage]:
        return [Stage(nrmse, adam, self.learning_rate, constant, penalty=self.weight_penalty)]


class Nullspace(Unconstrained):
    """Sharpens by adding only the detail that deconvolution cannot recover.

        out = x + M(x) - R(G(M(x)))

    M is a network of four 3x3x3 convolutions, G a Gaussian blur and R its
    Richardson-Lucy deconvolution. What is added to the input x lies nearly in the
    null space of G, so G(out) is close to G(x). It does not aim to remove noise.
    """

    name = "nullspace"
    reference = "Schwab et al. 2019; da Costa-Luis 2021, chapter 4"

    fwhm_mm: float = Field(4.5, gt=0, le=30)
    """The Gaussian blur G has this FWHM, in mm."""
    iterations: int = Field(100, ge=1, le=1000)
    """The deconvolution R runs this many Richardson-Lucy iterations."""

    def build(self) -> nn.Module:
        return NullSpace(self.fwhm_mm, self.iterations)

    def adapt(self, network: nn.Module, pairs: list[Pair], voxel_mm: np.ndarray) -> None:
        network.get_buffer("voxel_mm").copy_(torch.from_numpy(voxel_mm))

    def reach(self) -> ReceptiveField:
        return replace(super().reach(), halo=12, tile=112)
