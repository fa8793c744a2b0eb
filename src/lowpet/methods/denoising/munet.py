"""The micro-networks in 2D."""

from pydantic import Field
lazy import numpy as np
lazy from torch import nn

from lowpet.methods.denoising._chapter5 import SliceNetwork
lazy from lowpet.image.nlm import guided_means
lazy from lowpet.learn.networks.micro import micro_network
lazy from lowpet.runtime.device import Device


class Munet(SliceNetwork):
    name = "munet"
    halo = 3

    def build(self) -> nn.Module:
        return micro_network(2, 32, dimensions=2)


class MunetP(Munet):
    """Also takes PET times T1, and the PET's T1-guided NLM within each slice."""

    name = "munet-p"

    nlm_omega: float = Field(0.5, gt=0)
    """Of the NLM input; see `nlm`."""
    nlm_width: int = Field(5, ge=3, le=11)
    """Of the NLM input, in voxels."""

    def build(self) -> nn.Module:
        return micro_network(4, 63, dimensions=2)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        pet, guide = super().channels(pets, mr, device)
        box = np.array([self.nlm_width, self.nlm_width, 1])
        return [pet, guide, pet * guide, guide if mr is None else guided_means(pet, mr, self.nlm_omega, box, device)]
