"""Histo-images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import Field
lazy import torch
lazy from torch import Tensor

from lowpet.methods._reconstruction import Reconstruction
from lowpet.runtime.errors import InputError
lazy from lowpet.acquisition.data import Acquisition
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.image.image import Image
lazy from lowpet.projectors.listmode.projector import EventProjector
lazy from lowpet.runtime.device import Device


class Histo(Reconstruction):
    """Each prompt is counted in the voxel that its time of flight points to. Nothing is corrected."""

    name = "histo"
    reference = "Matej et al. 2009"
    uses_gpu = False
    needs = "time of flight"
    is_activity = False

    iterations: int = Field(1, ge=1, le=1)
    psf_mm: float = Field(0.0, ge=0, le=0)
    """It models none."""

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        assert isinstance(model.projector, EventProjector)
        yield torch.from_numpy(model.projector.histo_image())

    def run(self, acquisition: Acquisition, device: Device, keep: Sequence[int] = ()) -> tuple[Image, Image | None]:
        if not acquisition.timing_sigma_mm:
            raise InputError("a histo-image needs time of flight, and this scan has none")
        facts = {key: value for key, value in acquisition.facts.items() if key != "SUVFactor"}
        facts |= {"Units": "counts", "ImageDecayCorrected": False, "AttenuationCorrection": "none"}
        facts["Uncorrected"] = [
            "normalisation",
            "calibration",
            "randoms",
            "attenuation",
            "scatter",
            "decay",
            "dead time",
        ]
        return super().run(replace(acquisition, mu=None, scatter=None, facts=facts), device, keep)
