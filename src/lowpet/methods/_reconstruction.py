"""Methods that make an image from counts."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field
lazy import numpy as np
lazy from torch import Tensor

from lowpet.methods._base import Method
from lowpet.runtime.errors import InputError
lazy from lowpet.acquisition.data import Acquisition
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.image.image import Image
lazy from lowpet.recon.excess import count_excess
lazy from lowpet.runtime.device import Device
lazy from lowpet.runtime.tensors import as_tensor


class Reconstruction(Method):
    needs: ClassVar[Literal["sinograms", "time of flight"] | None] = None
    is_activity: ClassVar[bool] = True  # if not, its images are saved, but not scored or shown

    iterations: int = Field(ge=1, le=10_000)
    psf_mm: float = Field(2.5, ge=0, le=30)
    """FWHM of the Gaussian point spread function in the model; 0 for none."""

    @abstractmethod
    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        """The image after each iteration."""

    def facts(self, counts: Tensor) -> dict[str, Any]:
        """What the sidecar should say, beyond the settings."""
        return {}

    def run(self, acquisition: Acquisition, device: Device, keep: Sequence[int] = ()) -> tuple[Image, Image | None]:
        """The image, and a 4D image of the iterations in `keep`, counted from 1, if there are any."""
        if not all(1 <= number <= self.iterations for number in keep):
            raise InputError(f"cannot keep iterations {list(keep)}; there are 1 to {self.iterations}")
        counts, settings = as_tensor(acquisition.counts).to(device.tensors), self.model_dump(mode="json")
        facts = acquisition.facts | self.facts(counts)
        facts |= {
            "ReconMethodName": self.name,
            "ReconMethodParameterLabels": list(settings),
            "ReconMethodParameterValues": list(settings.values()),
            "ReconMethodParameterUnits": ["mm" if key.endswith("_mm") else "none" for key in settings],
            "ReconFilterType": "none",
            "Device": self.runs_on(device),
        }
        began = time.monotonic()
        model, kept = acquisition.model(self.psf_mm, device), []
        for number, image in enumerate(self.iterates(model, counts), 1):
            if number in keep:
                kept.append(acquisition.geometry.volume(image.cpu().numpy()).data)
        if self.is_activity:
            facts["CountExcess"] = [count_excess(model, counts, image)]
        facts["ComputeSeconds"] = round(time.monotonic() - began, 2)
        final = acquisition.geometry.volume(image.cpu().numpy(), facts)
        return final, final.with_data(np.stack(kept, -1)).with_facts(Iterations=sorted(set(keep))) if kept else None
