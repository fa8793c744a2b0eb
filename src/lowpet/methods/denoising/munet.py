"""The micro-networks in 2D."""

from pydantic import Field
lazy import numpy as np
lazy from torch import nn

from lowpet.methods.denoising._chapter5 import SliceNetwork
lazy from lowpet.image.nlm import guided_nlm
lazy from lowpet.learn.networks.micro import micro_network
lazy from lowpet.runtime.device import Device


class Munet(SliceNetwork):
    """Denoises slices with a 2D micro-network.

    Three convolutions of width 5, 3 and 1 have 32, 32 and 1 channels, with sigmoids
    between them and an ELU at the end. The inputs are axial slices of the PET and
    the MR.
    """

    name = "munet"
    halo = 3

    def build(self) -> nn.Module:
        return micro_network(2, 32, dimensions=2)


class MunetP(Munet):
    """Denoises slices with a wider 2D micro-network on four inputs.

    Three convolutions of width 5, 3 and 1 have 63, 63 and 1 channels, with sigmoids
    between them and an ELU at the end. The inputs are axial slices of the PET, the
    MR, their product, and the PET after MR-guided non-local means (NLM) within the
    slice.
    """

    name = "munet-p"

    nlm_omega: float = Field(0.5, gt=0)
    """The NLM input counts MR values this far apart as alike, in standard deviations of the MR in the head."""
    nlm_width: int = Field(5, ge=3, le=11)
    """The NLM input averages over a box this many voxels wide; an even width is rounded up."""

    def build(self) -> nn.Module:
        return micro_network(4, 63, dimensions=2)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        pet, guide = super().channels(pets, mr, device)
        box = np.array([self.nlm_width, self.nlm_width, 1])
        return [pet, guide, pet * guide, guide if mr is None else guided_nlm(pet, mr, self.nlm_omega, box, device)]
