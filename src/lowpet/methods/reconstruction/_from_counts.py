"""Reconstructions that take an MR, or are tuned or trained. Studies treat them as denoisers with counts."""

from pydantic import Field

from lowpet.methods._denoiser import Inputs, OneInput
lazy from lowpet.recon.problem import Problem
lazy from lowpet.runtime.device import Device


class FromCounts(OneInput):
    uses_counts = "always"

    input: str = "plain"
    """The reconstruction that gives the scale of the uptake and the body's outline."""
    psf_mm: float = Field(2.5, ge=0, le=30)
    """FWHM of the Gaussian point spread function in the model; 0 for none."""

    def problem(self, inputs: Inputs, device: Device) -> Problem:
        assert inputs.counts is not None
        problem = Problem.of(inputs.counts(), inputs.pets[0], inputs.mr, self.psf_mm, device)
        return problem.rebinned(getattr(self, "segments", 0)) if self.rebinned else problem


class FromSlices(FromCounts):
    segments: int = Field(1, ge=0, le=20)
    """In 2D: the oblique segments to each side that are summed into the slices. More give more counts and more blur."""

    @property
    def rebinned(self) -> bool:
        return True
