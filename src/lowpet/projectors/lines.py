"""Line integrals through an image, and their transpose."""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
from torch import Tensor

from lowpet.projectors.sinogram.cpu import ADJOINT, FORWARD, RATIO, SMALLEST_EXPECTED
from lowpet.projectors.workspace import CpuWorkspace, CudaWorkspace, Table
from lowpet.runtime.device import Device
from lowpet.runtime.errors import InputError
from lowpet.runtime.linear import linear
from lowpet.runtime.tensors import as_tensor, empty
from lowpet.scanner.grid import Grid


class LineProjector:
    """The geometric part A of the system matrix, and its transpose, by Joseph's method (Joseph 1982).

        (A x)[i] = step_mm[i] * sum_k x(point k of line i)

    The points are where the line crosses the planes of voxel centres along its main axis. There x is interpolated
    bilinearly, and step_mm is the distance between two points.

    Images are (..., x, y, z) along the scanner's axes, and data are (..., *sinogram_shape). Results are float32 arrays
    or tensors, like the input and on its device, whichever `device` does the work. Only the columns of voxels in the
    (x, y) mask `support` take part.
    """

    def __init__(self, grid: Grid, support: np.ndarray, table: Table, device: Device) -> None:
        self.grid, self.support, self.device, self._table = grid, support, device, table
        self._kernels = (
            CudaWorkspace(support, table.column, device.cuda, device.tensors)
            if device.cuda
            else CpuWorkspace(support, table.column)
        )

    @property
    def sinogram_shape(self) -> tuple[int, int, int]:
        return self._table.shape

    def views(self, chosen: slice) -> Self:
        """The same projector for some of the views."""
        part = copy(self)
        part._table = self._table.views(chosen)
        return part

    def forward[Array: (np.ndarray, Tensor)](self, image: Array) -> Array:
        """Line integrals, in the image's unit times mm. This and `adjoint` are differentiable."""
        if isinstance(image, Tensor) and image.requires_grad:
            return linear(image, self.forward, self.adjoint)

        def project(images: list[Tensor], out: Tensor) -> None:
            self._kernels.run(FORWARD, self._table, images[0].contiguous(), None, out)

        return self._each(project, [(image, self.grid.shape)], self.sinogram_shape)

    def adjoint[Array: (np.ndarray, Tensor)](self, sinogram: Array) -> Array:
        """Back-projection: the exact transpose of `forward`."""
        if isinstance(sinogram, Tensor) and sinogram.requires_grad:
            return linear(sinogram, self.adjoint, self.forward)

        def project(sinograms: list[Tensor], out: Tensor) -> None:
            self._kernels.run(ADJOINT, self._table, None, out, _whole_views(sinograms[0]))

        return self._each(project, [(sinogram, self.sinogram_shape)], self.grid.shape)

    def adjoint_of_ratio(self, image: Tensor, counts: Tensor, factors: Tensor, background: Tensor) -> Tensor:
        """`adjoint(factors * counts / (factors * forward(image) + background))` in one pass."""
        if image.requires_grad:
            return self.adjoint(
                factors * counts / (factors * self.forward(image) + background).clamp(min=SMALLEST_EXPECTED)
            )

        def project(parts: list[Tensor], out: Tensor) -> None:
            self._kernels.run(RATIO, self._table, parts[0].contiguous(), out, *map(_whole_views, parts[1:]))

        sinograms = [(sinogram, self.sinogram_shape) for sinogram in (counts, factors, background)]
        return self._each(project, [(image, self.grid.shape), *sinograms], self.grid.shape)

    def _each[Array: (np.ndarray, Tensor)](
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
    return sinogram if sinogram[:1].is_contiguous() else sinogram.contiguous()
