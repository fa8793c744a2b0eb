"""The thesis's final 3D micro-network."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from lowpet.methods._denoiser import Inputs
from lowpet.methods._network import Network

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

    from lowpet.device import Device
    from lowpet.learn.parts import Stage


class Micronet(Network):
    """Takes PET, PET with resolution modelling, T1 and the second's T1-guided NLM. Without MR the last two are 0."""

    name = "micronet"
    reference = "da Costa-Luis and Reader 2021; da Costa-Luis 2021, chapter 3"
    mr = "optional"
    halo = 3

    learning_rate: float = Field(1e-2, gt=0)
    """At the peak of the schedule."""
    nlm_omega: float = Field(0.5, gt=0)
    """Of the NLM input; see `nlm`."""
    nlm_width: int = Field(5, ge=3, le=11)
    """Of the NLM input, in voxels."""
    single_image_share: float = Field(0.25, ge=0, le=1)
    """Share of training in which one reconstruction stands in for both, so that the model also serves a lone image."""

    @property
    def reconstructions(self) -> tuple[str, ...]:
        return "plain", "psf"

    def build(self) -> nn.Module:
        from torch import nn

        from lowpet.learn.blocks import convolutions

        return convolutions(4, [(32, 5, nn.Sigmoid), (32, 3, nn.Sigmoid), (1, 1, nn.ELU)])

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        from lowpet.image.nlm import guided_means

        if mr is None:
            return [*pets, 0 * pets[0], 0 * pets[0]]
        return [*pets, mr, guided_means(pets[1], mr, self.nlm_omega, self.nlm_width, device)]

    def variants(self, inputs: Inputs) -> list[tuple[float, Inputs]]:
        lone = [(self.single_image_share / 2, replace(inputs, pets=(pet, pet))) for pet in inputs.pets]
        return [(1 - self.single_image_share, inputs), *lone]

    def stages(self) -> list[Stage]:
        from lowpet.learn.parts import Stage, adam, nrmse, warm_cosine

        return [Stage(nrmse, adam, self.learning_rate, warm_cosine)]
