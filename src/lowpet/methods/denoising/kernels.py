"""The lecture's teaching networks: one or two kernels on axial slices, learned by gradient descent."""

from typing import ClassVar

from pydantic import Field
lazy import numpy as np
lazy import torch
lazy from torch import nn

from lowpet.methods._denoiser import Model, OneInput
from lowpet.methods._network import Network
lazy from lowpet.learn.blocks import convolution
lazy from lowpet.learn.losses import mse
lazy from lowpet.learn.parts import Stage, constant
lazy from lowpet.runtime.device import Device


class Kernel3(OneInput, Network):
    """Shows what one 3x3 kernel can learn, as a teaching example.

        out = k * pet

    Here * is a 2D convolution of an axial slice. The kernel k starts as the
    identity, and gradient descent lowers the mean squared error. Noisy inputs teach
    it to smooth, and the level 'noise-free' to sharpen.
    """

    name = "kernel-3"
    reference = "Reader's lecture on learned reconstruction"
    mr = "unused"
    dimensions = 2
    halo = 1

    patch: int | None = Field(None, ge=12)
    learning_rate: float = Field(0.2, gt=0)
    """The learning rate peaks at this value divided by the number of weights in one kernel."""
    conserve_mm: float = Field(0.0, ge=0, le=200)

    def build(self) -> nn.Module:
        layer = convolution(2, 1, 1, 2 * self.halo + 1, bias=False)
        nn.init.dirac_(layer.weight)
        return nn.Sequential(layer)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        return pets

    def stages(self) -> list[Stage]:
        rate = self.learning_rate / (2 * self.halo + 1) ** 2
        return [Stage(mse, lambda weights: torch.optim.SGD(weights, momentum=0.9), rate, constant, clip=10.0)]

    def learned_kernels(self, model: Model) -> list[np.ndarray]:
        return list(model.weights["0.weight"][:, 0])


class Kernel5(Kernel3):
    """Shows what one 5x5 kernel can learn, as a teaching example.

        out = k * pet

    Here * is a 2D convolution of an axial slice. It is kernel-3 with a wider
    kernel, which can smooth or sharpen more.
    """

    name = "kernel-5"
    halo = 2


class Kernel7(Kernel3):
    """Shows what a 7x7 kernel and a threshold learn, as a teaching example.

        out = ReLU(k * pet + bias)

    Here * is a 2D convolution of an axial slice. The bias and the ReLU act as a
    threshold, which makes this the simplest network that is not linear.
    """

    name = "kernel-7"
    halo = 3
    count: ClassVar[int] = 1

    def build(self) -> nn.Module:
        first = convolution(2, 1, self.count, 2 * self.halo + 1)
        first.weight.data[0, 0, self.halo, self.halo] += 1
        if self.count == 1:
            return nn.Sequential(first, nn.ReLU())
        nn.init.constant_((mix := convolution(2, self.count, 1, 1)).weight, 1 / self.count)
        return nn.Sequential(first, nn.ReLU(), mix)


class KernelPair(Kernel7):
    """Shows what two layers can learn, as a teaching example.

        out = a1 ReLU(k1 * pet + b1) + a2 ReLU(k2 * pet + b2) + c

    Here * is a 2D convolution of an axial slice, k1 and k2 are 5x5 kernels, and a1,
    a2, b1, b2 and c are learned numbers.
    """

    name = "kernel-pair"
    halo = 2
    count = 2
