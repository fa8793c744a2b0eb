"""Learned Primal-Dual."""

from pydantic import Field
lazy from torch import nn

from lowpet.methods.reconstruction._guided import Segments
from lowpet.methods.reconstruction._unrolled import UnrolledMethod
lazy from lowpet.learn.networks.primal_dual import PrimalDual


class Lpd(UnrolledMethod):
    """Learns the updates of both the image and the sinogram, in 2D.

    Each round is h' = h + D(h, A f, y) and f' = f + P(f, A^T h'), with small CNNs D and P of its own.
    """

    name = "lpd"
    reference = "Adler and Oktem 2018"

    segments: Segments = 1
    rounds: int = Field(10, ge=1, le=100)
    """It makes this many pairs of updates."""
    width: int = Field(32, ge=1, le=256)
    """Each CNN has this many channels."""
    batch: int = Field(5, ge=1, le=127)

    @property
    def rebinned(self) -> bool:
        return True

    @property
    def network_passes(self) -> int:
        return self.rounds

    def build(self) -> nn.Module:
        return PrimalDual(self.rounds, self.width)
