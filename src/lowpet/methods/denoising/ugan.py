"""Two published adversarial U-nets, as the thesis rebuilt them."""

from dataclasses import replace

lazy import numpy as np
lazy from torch import Tensor, nn

from lowpet.methods.denoising._chapter5 import SliceNetwork
lazy from lowpet.image.gaussian import SIGMA_PER_FWHM, blur
lazy from lowpet.learn.inference import ReceptiveField
lazy from lowpet.learn.networks.gans import FRAME, AutoContext, PatchDiscriminator, SliceDiscriminator, resugan
lazy from lowpet.learn.parts import Adversary, Stage, adam, constant, l1, squared_gradient
lazy from lowpet.runtime.device import Device


class ResUganTv(SliceNetwork):
    """Denoises slices with an adversarial U-net that rewards edges.

        y = p + U(p, mr)
        loss = mean (y - t)^2 - 5e-5 mean |grad y|^2
               + 0.075 mean (|grad y| - |grad t|)^2

    Here p is an axial PET slice smoothed by a Gaussian of sigma 1.5 pixels, and t
    is the target. U halves the size four times and restores it, with 128 channels.
    For the second half of training, a discriminator of 16x16 patches adds a loss of
    weight 0.1. Despite the name, no term penalises total variation.
    """

    name = "resugan-tv"
    reference = "Kaplan and Zhu 2018; da Costa-Luis 2021, chapter 5"

    def build(self) -> nn.Module:
        return resugan()

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        return super().channels([blur(pets[0], [1.5, 1.5, 0], SIGMA_PER_FWHM)], mr, device)

    def stages(self) -> list[Stage]:
        def loss(output: Tensor, target: Tensor) -> Tensor:
            steep, wanted = squared_gradient(output), squared_gradient(target)
            mismatch = (steep + 1e-6).sqrt() - (wanted + 1e-6).sqrt()
            return (output - target).square().mean() - 5e-5 * steep.mean() + 0.075 * mismatch.square().mean()

        alone = Stage(loss, adam, self.learning_rate, constant, penalty=1e-4)
        adversary = Adversary(PatchDiscriminator, 0.1)
        return [alone, replace(alone, learning_rate=self.learning_rate / 10, adversary=adversary)]


class LaUganAc(SliceNetwork):
    """Denoises slices with two adversarial U-nets, one after the other.

        first = U1(F1(pet, mr))
        out = U2(F2(pet, mr, first))

    Each F sums its inputs with weights of their own in each 8x8 tile of a 128x128
    axial slice (locality-adaptive fusion). Each U halves the size six times and
    restores it, with up to 512 channels. The two are trained in turn
    (auto-context), on the mean absolute error plus 1/200 of an adversarial loss.
    """

    name = "la-ugan-ac"
    reference = "Wang et al. 2019; da Costa-Luis 2021, chapter 5"

    patch: None = None
    """This must be null: the fusion weights belong to places in the slice, so training takes whole slices."""

    def build(self) -> nn.Module:
        return AutoContext()

    def reach(self) -> ReceptiveField:
        return replace(super().reach(), halo=0, tile=FRAME)

    def stages(self) -> list[Stage]:
        # 200 times L1 plus the adversarial term, as published, over 200: Adam ignores the scale.
        second = Stage(l1, adam, self.learning_rate, constant, adversary=Adversary(SliceDiscriminator, 1 / 200))
        first = replace(second, schedule=lambda done: min(2 - 2 * done, 1.0), enter=AutoContext.first_stage)
        return [first, replace(second, enter=AutoContext.second_stage)]
