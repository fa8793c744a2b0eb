"""Line integrals for every bin of a sinogram."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from lowpet.projectors.lines import LineProjector
from lowpet.projectors.sinogram.cpu import Axial, Span, sweep
from lowpet.projectors.sinogram.cuda import cuda_column, launch_rays
from lowpet.runtime.cuda import Cuda
from lowpet.runtime.device import CPU, Device
from lowpet.runtime.errors import InputError
from lowpet.scanner.grid import Grid
from lowpet.scanner.rays import RayTable, Window
from lowpet.scanner.rings import Scanner


@dataclass(frozen=True, eq=False)
class _Planes:
    """Every plane of a table of rays."""

    rays: RayTable
    scanner: Scanner
    axial: Axial
    column: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rays.walks.shape[0], self.rays.walks.shape[1], self.scanner.planes

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.rays.walks, self.rays.lines, self.scanner.segments.astype(np.int32, order="C")]

    def views(self, chosen: slice) -> _Planes:
        return replace(self, rays=self.rays.views(chosen))

    def sweep(self, mode: int, image: np.ndarray, backs: np.ndarray, *data: Span) -> None:
        sweep(mode, self.rays.walks, self.rays.lines, self.axial, image, backs, *data)

    def launch(self, cuda: Cuda, mode: int, arrays: list[Tensor], *images_and_data: Tensor | int) -> None:
        launch_rays(cuda, mode, arrays, self.scanner, *images_and_data)


class Projector(LineProjector):
    """Joseph's method for sinograms, with one line for each bin; `LineProjector` gives the equation.

    It maps images (..., x, y, z) to sinograms (..., views, width, planes), and is pure geometry, so it includes the
    bins on gaps. Sinograms hold only the radial bins of `window`: by default those that cross the grid. With
    `circular`, only voxels inside both the grid's circle and the field of view take part. The rays marked in `skip`
    (views, width) are left at zero.
    """

    def __init__(
        self,
        scanner: Scanner,
        grid: Grid,
        *,
        circular: bool = False,
        window: Window | None = None,
        skip: np.ndarray | None = None,
        device: Device = CPU,
    ) -> None:
        if grid.shape[2] != scanner.slices or not np.isclose(grid.voxel_mm[2], scanner.slice_mm, rtol=1e-4):
            raise InputError(
                f"the grid has {grid.shape[2]} slices of {grid.voxel_mm[2]} mm; "
                f"the {scanner.name} needs {scanner.slices} of {scanner.slice_mm} mm"
            )
        self.scanner, self.window = scanner, window or Window.crossing(scanner, grid, circular)
        support = np.ones(grid.shape[:2], bool)
        if circular:
            support = grid.disc(grid.radius_mm) & grid.disc(scanner.field_radius_mm, (0.0, 0.0))
        rays, axial = RayTable.build(self.window, grid, circular, skip), Axial.of(scanner)
        table = _Planes(rays, scanner, axial, cuda_column(scanner) if device.cuda else axial.column)
        super().__init__(grid, support, table, device)
