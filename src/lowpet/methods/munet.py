"""The micro-networks in 2D."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from lowpet.methods._chapter5 import SliceNetwork

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

    from lowpet.device import Device


class Munet(SliceNetwork):
    name = "munet"
    halo = 3

    def build(self) -> nn.Module:
        from lowpet.learn.networks.micro import micro_network

        return micro_network(2, 32, dimensions=2)


class MunetP(Munet):
    """Also takes PET times T1, and the PET's T1-guided NLM within each slice."""

    name = "munet-p"

    nlm_omega: float = Field(0.5, gt=0)
    """Of the NLM input; see `nlm`."""
    nlm_width: int = Field(5, ge=3, le=11)
    """Of the NLM input, in voxels."""

    def build(self) -> nn.Module:
        from lowpet.learn.networks.micro import micro_network

        return micro_network(4, 63, dimensions=2)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        import numpy as np

        from lowpet.image.nlm import guided_means

        pet, guide = super().channels(pets, mr, device)
        box = np.array([self.nlm_width, self.nlm_width, 1])
        return [pet, guide, pet * guide, guide if mr is None else guided_means(pet, mr, self.nlm_omega, box, device)]
