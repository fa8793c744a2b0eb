"""The thesis's four 3D micro-networks."""

from dataclasses import replace

from pydantic import Field
lazy import numpy as np
lazy from torch import nn

from lowpet.methods.denoising._chapter3 import FourInputs, VolumeNetwork
lazy from lowpet.learn.data import Pair
lazy from lowpet.learn.inference import ReceptiveField
lazy from lowpet.learn.networks.micro import Bounded, micro_network
lazy from lowpet.runtime.device import Device


class Micronet(FourInputs):
    """Denoises in 3D with a network small enough to learn from few scans.

    By default, three convolutions of width 5, 3 and 1 have 32, 32 and 1 channels,
    with sigmoids between them and an ELU at the end. The inputs are the
    reconstructions plain and psf, the MR, and psf after MR-guided non-local means
    (NLM). Without an MR the last two are zero.
    """

    name = "micronet"
    reference = "da Costa-Luis and Reader 2021; da Costa-Luis 2021, chapter 3"
    halo = 3

    depth: int = Field(3, ge=1, le=6)
    """The network has this many convolutional layers."""
    width: int = Field(32, ge=1, le=256)
    """Each hidden layer has this many channels."""

    def build(self) -> nn.Module:
        return micro_network(4, self.width, self.depth)

    def reach(self) -> ReceptiveField:
        return replace(super().reach(), halo=max(self.depth, 2))


class WideMicronet(Micronet):
    """Denoises in 3D with a micro-network of about twice the width.

    It is micronet with 63 channels in each hidden layer in place of 32, and takes
    the same four inputs.
    """

    name = "micronet-wide"

    width: int = Field(63, ge=1, le=256)


class _Bounded(VolumeNetwork):
    """A network that ends in a sigmoid, scaled to the highest value of its training targets, which it cannot exceed."""

    halo = 3

    def adapt(self, network: nn.Module, pairs: list[Pair], voxel_mm: np.ndarray) -> None:
        network.get_buffer("top").fill_(max(float(pair.target.max()) for pair in pairs))


class PreliminaryMicronet(_Bounded):
    """Denoises in 3D with the first and smallest micro-network.

    Three convolutions of width 5, 3 and 1 have 9, 18 and 1 channels, each with a
    sigmoid. The inputs are the reconstruction psf and the MR. The last sigmoid caps
    the network's output at the highest value of the training targets, so hotter
    lesions lose contrast.
    """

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
    """Denoises in 3D with a micro-network that also sees PET times MR.

    Three convolutions of width 5, 3 and 1 have 63, 63 and 1 channels, each with a
    sigmoid. The inputs are the reconstructions plain and psf, the MR, and each
    reconstruction times the MR. The last sigmoid caps the network's output at the
    highest value of the training targets, so hotter lesions lose contrast.
    """

    name = "micronet-product"

    def build(self) -> nn.Module:
        return Bounded(5, 63, 63)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        guide = 0 * pets[0] if mr is None else mr
        return [*pets, guide, *(pet * guide for pet in pets)]
