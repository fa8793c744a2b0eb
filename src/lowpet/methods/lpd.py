"""Learned Primal-Dual."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from lowpet.methods._from_counts import FromSlices
from lowpet.methods._unrolled import UnrolledMethod

if TYPE_CHECKING:
    from torch import nn


class Lpd(FromSlices, UnrolledMethod):
    name = "lpd"
    reference = "Adler and Oktem 2018"
    mr = "unused"

    rounds: int = Field(10, ge=1, le=100)
    width: int = Field(32, ge=1, le=256)
    batch: int = Field(5, ge=1, le=127)

    def build(self) -> nn.Module:
        from lowpet.learn.networks.primal_dual import PrimalDual

        return PrimalDual(self.rounds, self.width)
