"""MAPEM-Net."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from lowpet.methods._unrolled import UnrolledEm

if TYPE_CHECKING:
    from torch import nn


class MapemNet(UnrolledEm):
    name = "mapem-net"
    reference = "Gong et al. 2019b"
    mr = "unused"

    modules: int = Field(8, ge=1, le=100)
    width: int = Field(19, ge=1, le=256)
    """Channels at the finest size of each module's U-net."""
    start_iterations: int = Field(4, ge=0, le=100)

    def build(self) -> nn.Module:
        from lowpet.learn.networks.unrolled import Admm

        return Admm(self.modules, self.width, self.strength)
