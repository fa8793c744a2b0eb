"""Filtered back-projection."""

from typing import Literal

from lowpet.methods._base import Model
from lowpet.methods._reconstruction import Reconstruction, Request, Solution
lazy from lowpet.recon.fbp import fbp
lazy from lowpet.runtime.device import Device
lazy from lowpet.runtime.tensors import as_tensor


class Fbp(Reconstruction):
    """Filtered back-projection: linear, unbiased and noisy.

    The corrected sinograms are rebinned to slices, filtered by the ramp |f| along each view, and back-projected. It
    models no point spread function, and its images have negative values.
    """

    name = "fbp"
    reference = "Ramachandran and Lakshminarayanan 1971; Defrise et al. 1997"
    uses_gpu = False
    needs = "sinograms"

    window: Literal["hann", "ramp"] = "hann"
    """A Hann window falls to zero at the highest frequency; the bare ramp is sharper and noisier."""

    def solve(self, request: Request, model: Model, device: Device) -> Solution:
        scan = request.acquisition
        return Solution([fbp(scan.model(), as_tensor(scan.counts), self.window == "hann").numpy()])
