"""Line integrals through an image, and their transpose."""

from collections.abc import Callable
from copy import copy
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from lowpet.device import CPU, Device
from lowpet.errors import InputError
from lowpet.physics.cpu_projection import ADJOINT, FORWARD, RATIO, CpuProjection
from lowpet.physics.cuda_projection import CudaProjection
from lowpet.physics.grid import Grid
from lowpet.physics.rays import RayTable, Window
from lowpet.physics.scanner import MMR, MMR_VOXEL_MM, Scanner
from lowpet.tensors import as_tensor, empty

Array = TypeVar("Array", np.ndarray, Tensor)


class Projector:
    """Joseph's method for sinograms, with one line for each bin. Pure geometry: it includes the bins on gaps.

    Images are (..., x, y, z) along the scanner's axes. Sinograms are (..., view, radial, plane), and hold only the
    radial bins of `window`: by default those that cross the grid. Results are float32, of the kind given
    and in the same place, whichever `device` does the work.

    With `circular`, only voxels inside both the grid's circle and the field of view take part. The rays marked in
    `skip` (views, width) are left at zero.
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
        self.scanner, self.grid, self.device = scanner, grid, device
        self.window = window or Window.crossing(scanner, grid, circular)
        self.support = np.ones(grid.shape[:2], bool)
        if circular:
            self.support = grid.disc(grid.radius_mm) & grid.disc(scanner.field_radius_mm, (0.0, 0.0))
        self._table = RayTable.build(self.window, grid, circular, skip)
        self._kernels = (
            CudaProjection(scanner, self.support, device.cuda, device.tensors)
            if device.cuda
            else CpuProjection(scanner, self.support)
        )

    @property
    def sinogram_shape(self) -> tuple[int, int, int]:
        return len(self._table.walks), self.window.width, self.scanner.planes

    def views(self, chosen: slice) -> "Projector":
        """The same projector for some of the views."""
        part = copy(self)
        part._table = self._table.views(chosen)
        return part

    def forward(self, image: Array) -> Array:
        """Line integrals, in the image's unit times mm."""

        def project(images: list[Tensor], out: Tensor) -> None:
            self._kernels.run(FORWARD, self._table, images[0].contiguous(), None, out)

        return self._each(project, [(image, self.grid.shape)], self.sinogram_shape)

    def adjoint(self, sinogram: Array) -> Array:
        """Back-projection: the exact transpose of `forward`."""

        def project(sinograms: list[Tensor], out: Tensor) -> None:
            self._kernels.run(ADJOINT, self._table, None, out, _whole_views(sinograms[0]))

        return self._each(project, [(sinogram, self.sinogram_shape)], self.grid.shape)

    def adjoint_of_ratio(self, image: Tensor, counts: Tensor, factors: Tensor, background: Tensor) -> Tensor:
        """`adjoint(factors * counts / (factors * forward(image) + background))` in one pass."""

        def project(parts: list[Tensor], out: Tensor) -> None:
            self._kernels.run(RATIO, self._table, parts[0].contiguous(), out, *map(_whole_views, parts[1:]))

        sinograms = [(sinogram, self.sinogram_shape) for sinogram in (counts, factors, background)]
        return self._each(project, [(image, self.grid.shape), *sinograms], self.grid.shape)

    def _each(
        self,
        project: Callable[[list[Tensor], Tensor], None],
        inputs: list[tuple[Array, tuple[int, int, int]]],
        shape: tuple[int, int, int],
    ) -> Array:
        """Check each input against its shape, broadcast the leading axes, and project item by item."""
        tensors = [as_tensor(array).detach().to(self.device.tensors) for array, _ in inputs]
        for tensor, (_, expected) in zip(tensors, inputs, strict=True):
            if tensor.shape[-3:] != expected:
                raise InputError(f"the array has shape {tuple(tensor.shape)}; its last three axes must be {expected}")
        batch: tuple[int, ...] = np.broadcast_shapes(*(tensor.shape[:-3] for tensor in tensors))
        out = empty((*batch, *shape), tensors[0].device)
        for index in np.ndindex(batch):
            project([tensor.expand(*batch, -1, -1, -1)[index] for tensor in tensors], out[index])
        given = inputs[0][0]
        return out.to(given.device) if isinstance(given, Tensor) else out.cpu().numpy()


def _whole_views(sinogram: Tensor) -> Tensor:
    """The kernels take any distance between views, so a subset needs no copy."""
    return sinogram if sinogram[0].is_contiguous() else sinogram.contiguous()


def check_against_cpu(device: Device) -> float:
    """Stop unless a tiny projection, back-projection and fused pass on this device give the CPU's results.

    Returns the largest difference, relative to the largest value.
    """
    grid = Grid((20, 18, MMR.slices), (MMR_VOXEL_MM, MMR_VOXEL_MM, MMR.slice_mm), (190.0, -170.0))
    image = torch.rand(grid.shape, generator=torch.Generator().manual_seed(0))
    results = []
    for where in (CPU, device):
        projector = Projector(MMR, grid, device=where).views(slice(5, None, 50))
        sinogram = projector.forward(image)
        results.append([sinogram, projector.adjoint(sinogram), projector.adjoint_of_ratio(image, *[sinogram] * 3)])
    worst = float(torch.stack([(card - cpu).abs().max() / cpu.max() for cpu, card in zip(*results, strict=True)]).max())
    if not worst < 1e-4:
        raise InputError(
            f"device: a test projection on {device.card} differs from the CPU's by {worst:.2g}; "
            "choose device 'cpu', and check the card and its driver"
        )
    return worst
