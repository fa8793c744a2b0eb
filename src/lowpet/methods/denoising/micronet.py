"""The thesis's four 3D micro-networks."""

from dataclasses import replace

from pydantic import Field
lazy import numpy as np
lazy from torch import nn

from lowpet.methods.denoising._chapter3 import FourInputs, VolumeNetwork
lazy from lowpet.learn.data import Pair
lazy from lowpet.learn.inference import Reach
lazy from lowpet.learn.networks.micro import Bounded, micro_network
lazy from lowpet.runtime.device import Device


class Micronet(FourInputs):
    name = "micronet"
    reference = "da Costa-Luis and Reader 2021; da Costa-Luis 2021, chapter 3"
    halo = 3

    depth: int = Field(3, ge=1, le=6)
    """Layers."""
    width: int = Field(32, ge=1, le=256)
    """Channels of each hidden layer."""

    def build(self) -> nn.Module:
        return micro_network(4, self.width, self.depth)

    def reach(self) -> Reach:
        return replace(super().reach(), halo=max(self.depth, 2))


class WideMicronet(Micronet):
    name = "micronet-wide"

    width: int = Field(63, ge=1, le=256)


class _Bounded(VolumeNetwork):
    """Ends in a sigmoid, so it never gives more than the highest value of its training targets."""

    halo = 3

    def adapt(self, network: nn.Module, pairs: list[Pair], voxel_mm: np.ndarray) -> None:
        network.get_buffer("top").fill_(max(float(pair.target.max()) for pair in pairs))


class PreliminaryMicronet(_Bounded):
    """Takes PET with resolution modelling, and T1."""

    name = "micronet-preliminary"

    learning_rate: float = Field(1e-3, gt=0)

    @property
    def reconstructions(self) -> tuple[str, ...]:
        return ("psf",)

    def build(self) -> nn.Module:
        return Bounded(2, 9, 18)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        return [pets[0], 0 * pets[0] if mr is None else mr]


class ProductMicronet(_Bounded):
    """Takes both PET images, T1, and each PET image times T1."""

    name = "micronet-product"

    def build(self) -> nn.Module:
        return Bounded(5, 63, 63)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        guide = 0 * pets[0] if mr is None else mr
        return [*pets, guide, *(pet * guide for pet in pets)]
