"""Counts and everything needed to model them. Simulated and measured scans meet here."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lowpet.device import CPU, Device
from lowpet.physics.attenuation import MuMap
from lowpet.physics.geometry import Geometry
from lowpet.physics.grid import Grid
from lowpet.physics.model import AcquisitionModel
from lowpet.physics.norm import Norm
from lowpet.physics.pairs import pair_sums
from lowpet.physics.projector import Projector
from lowpet.physics.scatter import Scatter


@dataclass(frozen=True, eq=False)
class Acquisition:
    """One frame or realisation. Its corrections are compact; `model` expands them to sinograms."""

    geometry: Geometry
    counts: np.ndarray  # prompts, in the geometry's window
    scale: float  # trues in a bin of efficiency 1, without attenuation, for 1 mm of one image unit
    norm: Norm
    singles: np.ndarray  # randoms are its `pair_sums`
    mu: MuMap | None = None
    scatter: Scatter | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # for the sidecars of its images

    def efficiency(self) -> Tensor:
        """scale * norm"""
        return torch.from_numpy(self.norm.sinogram(self.geometry.window)).mul_(self.scale)

    def background(self, efficiency: Tensor) -> Tensor:
        """Expected randoms and scatter."""
        window = self.geometry.window
        total = torch.from_numpy(pair_sums(self.singles, window))
        if self.scatter is not None:
            total.addcmul_(efficiency, torch.from_numpy(self.scatter.sinogram(window)))
        return total

    def projector(self, grid: Grid | None = None, device: Device = CPU) -> Projector:
        """For the geometry's grid, or a coarser one over the same rays. It skips the rays that end on a gap."""
        window = self.geometry.window
        grid = grid or self.geometry.grid
        return Projector(window.scanner, grid, circular=True, window=window, skip=~window.on_crystals, device=device)

    def model(self, psf_mm: float = 0.0, device: Device = CPU) -> AcquisitionModel:
        factors = self.efficiency()
        background = self.background(factors).to(device.tensors)
        factors = factors.to(device.tensors)
        if self.mu is not None:
            factors *= self.mu.factors(self.geometry.window, device)
        return AcquisitionModel(self.projector(device=device), factors, background, psf_mm)
