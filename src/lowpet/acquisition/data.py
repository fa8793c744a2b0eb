"""Counts and everything needed to model them. Simulated and measured scans, of any scanner, meet here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from lowpet.acquisition.model import AcquisitionModel, AllLines
from lowpet.corrections.attenuation import MuMap
from lowpet.corrections.norm import Norm
from lowpet.corrections.pair_sums import pair_sums
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.projectors.lines import LineProjector
from lowpet.projectors.sinogram.projector import Projector
from lowpet.runtime.device import CPU, Device
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.grid import Grid
from lowpet.scanner.rings import Scanner


class Detection(Protocol):
    """A scanner's efficiencies. Slab sums are (views, radial bins, slabs), over all pairs of crystals."""

    @property
    def bq_s_per_count(self) -> float | None: ...
    def slab_sums(self, scanner: Scanner) -> np.ndarray: ...
    def randoms_slab_sums(self, singles: np.ndarray, scanner: Scanner) -> np.ndarray: ...
    def fit_singles(self, fan_sums: np.ndarray, scanner: Scanner) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Acquisition(ABC):
    """One frame or realisation. Its corrections are compact; `model` expands them to the shape of `counts`."""

    geometry: Geometry
    counts: np.ndarray  # prompts, in the geometry's window
    scale: float  # trues in a bin of efficiency 1, without attenuation, for 1 mm of one image unit
    norm: Detection
    singles: np.ndarray  # a pair's randoms are the product of its two
    mu: MuMap | None = None
    scatter: Scatter | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # for the sidecars of its images

    @abstractmethod
    def efficiency(self) -> Tensor:
        """scale * norm"""

    @abstractmethod
    def randoms(self) -> Tensor: ...

    @abstractmethod
    def scattered(self, scatter: Scatter) -> Tensor:
        """The expected scatter over `efficiency`."""

    @abstractmethod
    def projector(self, grid: Grid, device: Device) -> LineProjector:
        """Along this scan's lines."""

    @abstractmethod
    def attenuation_factors(self, mu: MuMap, device: Device) -> Tensor:
        """The share of pairs that survive along each line."""

    def all_lines(self, grid: Grid, device: Device) -> AllLines | None:
        """Needed if `counts` leaves out the lines that counted nothing."""
        return None

    def subsampled(self) -> Acquisition:
        """As much of it as a coarse image needs."""
        return self

    @property
    def timing_sigma_mm(self) -> float | None:
        """How well a time of flight places an event, if there is one."""
        return None

    def background(self, efficiency: Tensor) -> Tensor:
        """Expected randoms and scatter."""
        total = self.randoms()
        return total if self.scatter is None else total.addcmul_(efficiency, self.scattered(self.scatter))

    def model(
        self, psf_mm: float = 0.0, device: Device = CPU, grid: Grid | None = None, efficiency: Tensor | None = None
    ) -> AcquisitionModel:
        """On the geometry's grid, or a coarser one over the same lines."""
        factors, grid = self.efficiency() if efficiency is None else efficiency, grid or self.geometry.grid
        background = self.background(factors).to(device.tensors)
        factors = factors.to(device.tensors)
        if self.mu is not None:
            factors = self.attenuation_factors(self.mu, device).mul_(factors)
        return AcquisitionModel(self.projector(grid, device), factors, background, psf_mm, self.all_lines(grid, device))


@dataclass(frozen=True, eq=False, kw_only=True)
class Sinograms(Acquisition):
    norm: Norm

    def efficiency(self) -> Tensor:
        return torch.from_numpy(self.norm.sinogram(self.geometry.window)).mul_(self.scale)

    def randoms(self) -> Tensor:
        return torch.from_numpy(pair_sums(self.singles, self.geometry.window))

    def scattered(self, scatter: Scatter) -> Tensor:
        return torch.from_numpy(scatter.sinogram(self.geometry.window))

    def projector(self, grid: Grid, device: Device) -> Projector:
        """It skips the rays that end on a gap."""
        window = self.geometry.window
        return Projector(window.scanner, grid, circular=True, window=window, skip=~window.on_crystals, device=device)

    def attenuation_factors(self, mu: MuMap, device: Device) -> Tensor:
        return mu.factors(self.geometry.window, device)
