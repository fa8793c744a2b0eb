"""Line integrals for a list of events, with or without time of flight."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from lowpet.projectors.lines import LineProjector
from lowpet.projectors.listmode.cpu import count_at_times, sweep_events
from lowpet.projectors.listmode.cuda import launch_events
from lowpet.projectors.sinogram.cpu import Span
from lowpet.runtime.cuda import Cuda
from lowpet.runtime.device import CPU, Device
from lowpet.runtime.errors import InputError
from lowpet.scanner.events import Events, TofBins, TofKernels
from lowpet.scanner.grid import Grid


@dataclass(frozen=True, eq=False)
class EventTable:
    """The lines of a list of events, in the form that the CPU and CUDA kernels take."""

    events: Events
    crystals: np.ndarray  # (n, 3), in voxel indices
    box: np.ndarray  # the grid's shape, its voxel size, and the radius of the circle to keep to or 0
    kernels: TofKernels

    @property
    def column(self) -> int:
        """A column's stored length: an odd number of cache lines, so that neighbours do not compete for the cache."""
        return 16 * ((int(self.box[2]) + 16) // 16 | 1)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.events), 1, 1

    @property
    def arrays(self) -> list[np.ndarray]:
        return [*self.events.columns, self.crystals, self.box, *self.kernels]

    def views(self, chosen: slice) -> EventTable:
        return replace(self, events=self.events[chosen])

    def sweep(self, mode: int, image: np.ndarray, backs: np.ndarray, *data: Span) -> None:
        sweep_events(mode, self.events.columns, self.crystals, self.box, self.kernels, self.column, image, backs, *data)

    def launch(self, cuda: Cuda, mode: int, arrays: list[Tensor], *images_and_data: Tensor | int) -> None:
        launch_events(cuda, mode, arrays, self.column, *images_and_data)


class EventProjector(LineProjector):
    """Joseph's method (Joseph 1982) between any two crystals, with or without time of flight.

        (A x)[e] = step_mm[e] * sum_k chance[e, k] * x(point k of event e's line)

    The chance is that of a decay at the point being counted in the event's time-of-flight bin (`Timing.kernels`), and 1
    for an untimed event. Images are (..., x, y, z) and data are (..., events, 1, 1), so each event is a view of one
    bin. It is quickest if neighbouring events are neighbouring lines.
    """

    _table: EventTable

    def __init__(
        self,
        crystals_mm: np.ndarray,
        grid: Grid,
        events: Events,
        timing: TofBins | None = None,
        *,
        circular: bool = False,
        device: Device = CPU,
    ) -> None:
        support = grid.disc(grid.radius_mm if circular else np.inf)
        box = np.array([*grid.shape, *grid.voxel_mm, circular * (grid.radius_mm + max(grid.voxel_mm[:2]))], np.float32)
        crystals = ((crystals_mm - grid.affine[:3, 3]) / grid.voxel_mm).astype(np.float32, order="C")
        self.timing = timing or TofBins.of()
        super().__init__(grid, support, EventTable(events, crystals, box, self.timing.kernels), device)
        self._check()

    def of(self, events: Events) -> EventProjector:
        """Return a projector for other events, which shares this one's grid and work space."""
        other = copy(self)
        other._table = replace(self._table, events=events)
        other._check()
        return other

    def histo_image(self) -> np.ndarray:
        """(x, y, z): the number of events whose time of flight points to each voxel. Untimed events are left out."""
        table, image = self._table, np.zeros(self.grid.shape, np.float32)
        count_at_times(table.events.columns, table.crystals, table.box, self.timing.bins, image)
        return image

    def _check(self) -> None:
        """Refuse crystals and bins that do not exist, since the kernels check no bounds."""
        table = self._table
        sizes = len(table.crystals), len(table.crystals), len(table.kernels.start)
        if any(column.max(initial=0) >= size for column, size in zip(table.events.columns, sizes, strict=True)):
            raise InputError("an event names a crystal or a time-of-flight bin that the scanner does not have")
