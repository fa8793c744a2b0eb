"""One noise realisation of a test subject, ready for one method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.api.denoising import denoise, denoise_with_uncertainty
from lowpet.image.image import Image
from lowpet.methods._base import Model
from lowpet.runtime.device import Device
lazy from lowpet.api.reconstruction import reconstruct
lazy from lowpet.io.acquisitions import read_acquisition


@dataclass(frozen=True, eq=False)
class Realisation:
    """What a method starts from: reconstructions of a scan, or else its count file."""

    pets: list[Image]
    counts: str | None
    model: Model
    device: Device

    def result(self, mr: Image | None, wanted: np.ndarray | None) -> Image:
        given: dict[str, Any] = {"model": self.model, "mr": mr, "register": False, "wanted": wanted}
        if self.counts:
            return reconstruct(read_acquisition(Path(self.counts)), device=self.device, **given)
        return denoise(self.pets[0], psf_pet=next(iter(self.pets[1:]), None), device=self.device, **given)

    def with_uncertainty(self, mr: Image | None) -> tuple[Image, Image]:
        return denoise_with_uncertainty(self.pets[0], model=self.model, mr=mr, register=False, device=self.device)
