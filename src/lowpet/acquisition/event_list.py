"""A frame as a list of events, for any scanner."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lowpet.acquisition.data import Acquisition
from lowpet.acquisition.model import AllLines
from lowpet.corrections.attenuation import MuMap
from lowpet.corrections.detectors import Detectors
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.projectors.listmode.projector import EventProjector
from lowpet.runtime.device import Device
from lowpet.runtime.progress import progress
from lowpet.scanner.events import Events
from lowpet.scanner.grid import Grid

Store = Callable[[str, Callable[[], np.ndarray]], np.ndarray]  # gives the array of this name, making it if need be
_ROUGH_EVENTS, _ROUGH_PAIRS = 1 << 20, 1 << 23
_PACKAGE = Path(__file__).parents[1]
_LAYERS = "runtime", "image", "scanner", "projectors", "corrections", "acquisition"  # all that this file can import


def no_store(name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    return make()


@cache
def _code_digest(package: Path) -> bytes:
    """Of the source that computes a sensitivity image, so that a stored one is not used after that has changed."""
    files = (path for layer in _LAYERS for path in (package / layer).rglob("*"))
    sources = sorted(path for path in files if path.suffix in {".py", ".cu"})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _data(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.reshape(-1, 1, 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class EventList(Acquisition):
    """`counts` is (events, 1, 1). Each counts as one over its live fraction, so that the model has no dead time, and
    one sensitivity image serves all frames."""

    norm: Detectors
    events: Events  # those on the rays of the geometry's window
    store: Store = no_store
    most_pairs: int | None = None  # for a rough sensitivity

    def efficiency(self) -> Tensor:
        return _data(self.norm.efficiencies(self.events)).mul_(self.scale)

    def randoms(self) -> Tensor:
        share = self.norm.timing.bins[:, 3].astype(np.float32)
        return _data(self.singles[self.events.first] * self.singles[self.events.second] * share[self.events.timing])

    def scattered(self, scatter: Scatter) -> Tensor:
        return _data(scatter.at_events(self.norm.outline.nodes, self.events, self.norm.timing))

    def projector(self, grid: Grid, device: Device) -> EventProjector:
        return EventProjector(
            self.norm.pairs.crystals_mm, grid, self.events, self.norm.timing, circular=True, device=device
        )

    def attenuation_factors(self, mu: MuMap, device: Device) -> Tensor:
        return mu.attenuation_factors(
            EventProjector(self.norm.pairs.crystals_mm, mu.grid, self.events.untimed(), device=device)
        )

    @property
    def timing_sigma_mm(self) -> float | None:
        return self.norm.timing.sigma_mm

    def subsampled(self) -> EventList:
        every = -(-len(self.events) // _ROUGH_EVENTS) or 1
        return replace(
            self,
            events=self.events[::every].untimed(),
            counts=self.counts[::every].copy(),
            scale=self.scale / every,
            singles=self.singles * np.float32(every**-0.5),
            most_pairs=_ROUGH_PAIRS,
        )

    def all_lines(self, grid: Grid, device: Device) -> AllLines:
        @cache
        def sensitivity() -> Tensor:
            stored = self.store(self._name(grid), lambda: self._sensitivity(grid, device))
            return torch.from_numpy(stored * np.float32(self.scale)).to(device.tensors)

        @cache
        def background() -> float:
            scanner = self.geometry.scanner
            sums = self.norm.randoms_slab_sums(self.singles, scanner)
            if self.scatter is not None:
                sums = sums + self.scale * self.scatter.slab_sums(self.norm.slab_sums(scanner))
            return float(sums.sum(axis=-1).ravel()[self.geometry.window.holds].sum())

        return AllLines(sensitivity, background)

    def _name(self, grid: Grid) -> str:
        """Of all that the sensitivity depends on."""
        digest = hashlib.sha256(_code_digest(_PACKAGE) + repr((self.geometry.scanner, grid, self.most_pairs)).encode())
        digest.update(repr(self.mu and self.mu.grid).encode())
        for part in (*self.norm.pairs, self.geometry.window.holds, *([self.mu.per_cm] if self.mu else [])):
            digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()[:32]

    def _sensitivity(self, grid: Grid, device: Device) -> np.ndarray:
        """At a scale of 1: the back-projection of every pair's efficiency and survival."""
        crystals_mm, stride, none = self.norm.pairs.crystals_mm, self.norm.stride(self.most_pairs), self.events[:0]
        projector = EventProjector(crystals_mm, grid, none, circular=True, device=device)
        through = EventProjector(crystals_mm, self.mu.grid if self.mu else grid, none, device=device)
        total = torch.zeros(grid.shape, dtype=torch.float64, device=device.tensors)
        for lines, _ in progress(self.norm.lines(self.geometry.window.holds, stride), "sensitivity"):
            factors = _data(self.norm.efficiencies(lines)).to(device.tensors)
            if self.mu:
                factors *= self.mu.attenuation_factors(through.of(lines))
            total += projector.of(lines).adjoint(factors)
        return (total * stride).float().cpu().numpy()
