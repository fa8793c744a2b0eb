"""Learned Primal-Dual."""

from pydantic import Field
lazy from torch import nn

from lowpet.methods.reconstruction._from_counts import FromSlices
from lowpet.methods.reconstruction._unrolled import UnrolledMethod
lazy from lowpet.learn.networks.primal_dual import PrimalDual


class Lpd(FromSlices, UnrolledMethod):
    name = "lpd"
    reference = "Adler and Oktem 2018"
    mr = "unused"

    rounds: int = Field(10, ge=1, le=100)
    width: int = Field(32, ge=1, le=256)
    batch: int = Field(5, ge=1, le=127)

    def build(self) -> nn.Module:
        return PrimalDual(self.rounds, self.width)
