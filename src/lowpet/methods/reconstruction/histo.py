"""Histo-images."""

from lowpet.methods._base import Model
from lowpet.methods._reconstruction import Reconstruction, Request, Solution
from lowpet.runtime.device import CPU, Device
from lowpet.runtime.errors import InputError
lazy from lowpet.acquisition.event_list import EventList

_UNCORRECTED = ["normalisation", "calibration", "randoms", "attenuation", "scatter", "decay", "dead time"]


class Histo(Reconstruction):
    """An uncorrected quick look at a scan with time of flight.

    Each prompt is counted in the voxel that its time of flight points to.
    """

    name = "histo"
    reference = "Matej et al. 2009"
    uses_gpu = False
    needs = "time of flight"
    is_activity = False

    def solve(self, request: Request, model: Model, device: Device) -> Solution:
        scan = request.acquisition
        if not isinstance(scan, EventList) or not scan.timing_sigma_mm:
            raise InputError("a histo-image needs time of flight, and this scan has none")
        facts = {"Units": "counts", "ImageDecayCorrected": False, "AttenuationCorrection": "none"}
        image = scan.projector(scan.geometry.grid, CPU).histo_image()
        return Solution([image], facts | {"Uncorrected": _UNCORRECTED, "SUVFactor": None})
