"""The shipped denoiser: one model for any dose, with or without MR, that keeps lesions."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field
lazy import numpy as np
lazy import torch
lazy from torch import nn

from lowpet.methods._cost import Cost, Size
from lowpet.methods._denoiser import Estimate, Example, Inputs, Model, OneInput
from lowpet.methods._trained import Trained
from lowpet.runtime.shipped import ROOT
lazy from lowpet.image.gaussian import conserved
lazy from lowpet.io.models import read_model
lazy from lowpet.learn.inference import ReceptiveField, predict
lazy from lowpet.learn.muon import Muon
lazy from lowpet.learn.parts import Stage, warm_cosine
lazy from lowpet.methods.keepnet.inputs import Prepared, guide
lazy from lowpet.methods.keepnet.network import In, Out, keepnet
lazy from lowpet.methods.keepnet.training import Perturbed, Scan, loss
lazy from lowpet.methods.keepnet.validity import Smoothed, interval, safe_fwhm_mm, unfamiliar
lazy from lowpet.runtime.device import Device

_RATES = {"fine-tuned": 1e-4, "new": 7e-4}
_HALO = 16
_MOST_MISMATCH = 0.6  # 4 to 5 mm


class Keepnet(OneInput, Trained):
    """Denoises a head at any dose, with or without MR, and no training.

    A 3D U-net estimates the uptake without noise or the scanner's blur, and a 90 % interval for each voxel. An image
    unlike those that it learned from is smoothed instead. The model card, resources/README.md, gives its limits.
    """

    name = "keepnet"
    reference = "lowpet's model card"
    mr = "either"
    shipped = ROOT / "resources/keepnet.safetensors"
    has_uncertainty = True
    recommended = True

    weights: Literal["shipped", "fine-tuned", "new"] = "shipped"
    """The shipped weights need no training. The study's training subjects can fine-tune them, or train new ones."""
    patch: int = Field(32, ge=12)
    """Each training patch is a cube with this many voxels along its edge."""
    batch: int = Field(3, ge=1)
    """Each training step takes this many patches."""
    learning_rate: float | None = Field(None, gt=0)
    """The learning rate peaks at this value: by default 1e-4 for fine-tuning, and 7e-4 for new weights."""
    bfloat16: bool = True
    """Training uses bfloat16 where the processor has it, which is twice as fast."""
    conserve_mm: float = Field(40.0, ge=0, le=200)
    """The output keeps the input's activity over regions of this FWHM. With 0 it is neither rescaled nor guarded."""

    @property
    def learns(self) -> bool:
        return self.weights != "shipped"

    def build(self) -> nn.Module:
        return keepnet()

    def fit_cost(self, size: Size, examples: int) -> Cost:
        """It holds one form of each example, in half precision."""
        return super().fit_cost(size, 0) + Cost(6 * examples * size.image_mb, examples * size.image_mb / 3)

    def voxels_per_step(self, size: Size) -> float:
        return self.patch**3 * self.batch

    def reach(self) -> ReceptiveField:
        return ReceptiveField(_HALO, tile=128)

    def untrained(self) -> Model:
        return super().untrained() if self.learns else replace(read_model(self.shipped), method=self)

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        start = Keepnet().untrained() if self.weights == "fine-tuned" else None
        noise = list(start.training["noise"]) if start else []

        def scan(example: Example) -> Scan:
            ready = Prepared.of(example.inputs.pets[0], example.inputs.mr, example.brain)
            noise.append(ready.noise)
            brain, target = example.brain[ready.box], example.target[ready.box] / ready.level
            regions = brain if example.regions is None else example.regions[ready.box]
            return Scan.of(ready.channels, target, brain, regions, self.patch)

        voxel_mm = train[0].inputs.pets[0].voxel_mm
        data = Perturbed(
            [*map(scan, train)], [*map(scan, validation)], self.patch, self.batch, self.reach(), voxel_mm, seed
        )
        torch.manual_seed(seed)
        network = self.loaded(start) if start else self.build()
        stage = Stage(loss, Muon, self.learning_rate or _RATES[self.weights], warm_cosine)
        model = self.trained(network, [stage], data, train, validation, device, checkpoint)
        subjects = tuple(sorted({*model.subjects, *(start.subjects if start else ())}))
        training = model.training | {"noise": [round(min(noise), 4), round(max(noise), 4)]}
        return replace(model, uses_mr=True, subjects=subjects, training=training)

    def estimate(self, inputs: Inputs, model: Model, device: Device) -> Estimate:
        pet = inputs.pets[0]
        ready = Prepared.of(pet, inputs.mr)
        cause = unfamiliar(ready, inputs.source_voxel_mm, model.training["noise"])
        smoothed = Smoothed.of(pet, safe_fwhm_mm(ready.noise), cause or "")
        if cause:
            return smoothed

        image, half_width = smoothed.image, smoothed.half_width  # these stay outside the head's box
        assert half_width is not None
        network, channels = self.loaded(model).to(device.networks), torch.from_numpy(guide(ready.channels, device))
        out, fallback = predict(network, channels, self.reach()), None
        if inputs.mr is not None and out[Out.MISMATCH][ready.core].sigmoid().mean() > _MOST_MISMATCH:
            fallback = "the MR does not match the PET, so it was not used; register it, or check whose it is"
            channels[In.MR :] = 0
            out = predict(network, channels, self.reach())
        # The network also sees the mirror image, and the two results are averaged.
        out = (out + predict(network, channels.flip(1), self.reach()).flip(1)) / 2
        inner, seen = out[Out.IMAGE].clamp_(min=0).numpy(), image[ready.box] != 0
        if self.conserve_mm:
            inner = conserved(inner * seen, ready.channels[In.PET], self.conserve_mm, pet.voxel_mm, floor=0.05)
        image[ready.box] = inner * seen * np.float32(ready.level)
        inner_half_width = interval(out[Out.HALF_WIDTH].numpy(), inner, ready.channels[In.PET], pet.voxel_mm)
        half_width[ready.box] = inner_half_width * seen * np.float32(ready.level)
        return Estimate(image, half_width, fallback, used_mr=inputs.mr is not None and not fallback)
