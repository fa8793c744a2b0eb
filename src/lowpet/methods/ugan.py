"""Two published adversarial U-nets, as the thesis rebuilt them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lowpet.methods._chapter5 import SliceNetwork

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor, nn

    from lowpet.device import Device
    from lowpet.learn.inference import Reach
    from lowpet.learn.parts import Stage


class ResUganTv(SliceNetwork):
    name = "resugan-tv"
    reference = "Kaplan and Zhu 2018; da Costa-Luis 2021, chapter 5"

    def build(self) -> nn.Module:
        from lowpet.learn.networks.gans import resugan

        return resugan()

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        from lowpet.image.gaussian import SIGMA_PER_FWHM, blur

        return super().channels([blur(pets[0], [1.5, 1.5, 0], SIGMA_PER_FWHM)], mr, device)

    def stages(self) -> list[Stage]:
        from lowpet.learn.networks.gans import PatchDiscriminator
        from lowpet.learn.parts import Adversary, Stage, adam, constant, squared_gradient

        def loss(output: Tensor, target: Tensor) -> Tensor:
            steep, wanted = squared_gradient(output), squared_gradient(target)
            mismatch = (steep + 1e-6).sqrt() - (wanted + 1e-6).sqrt()
            return (output - target).square().mean() - 5e-5 * steep.mean() + 0.075 * mismatch.square().mean()

        alone = Stage(loss, adam, self.learning_rate, constant, penalty=1e-4)
        adversary = Adversary(PatchDiscriminator, 0.1)
        return [alone, replace(alone, learning_rate=self.learning_rate / 10, adversary=adversary)]


class LaUganAc(SliceNetwork):
    name = "la-ugan-ac"
    reference = "Wang et al. 2019; da Costa-Luis 2021, chapter 5"

    patch: None = None
    """Its weights belong to places in the slice, so it learns from whole ones."""

    def build(self) -> nn.Module:
        from lowpet.learn.networks.gans import AutoContext

        return AutoContext()

    def reach(self) -> Reach:
        from lowpet.learn.networks.gans import FRAME

        return replace(super().reach(), halo=0, tile=FRAME)

    def stages(self) -> list[Stage]:
        from lowpet.learn.networks.gans import AutoContext, SliceDiscriminator
        from lowpet.learn.parts import Adversary, Stage, adam, constant, l1

        # 200 times L1 plus the adversarial term, as published, over 200: Adam ignores the scale.
        second = Stage(l1, adam, self.learning_rate, constant, adversary=Adversary(SliceDiscriminator, 1 / 200))
        first = replace(second, schedule=lambda done: min(2 - 2 * done, 1.0), enter=AutoContext.first_stage)
        return [first, replace(second, enter=AutoContext.second_stage)]
