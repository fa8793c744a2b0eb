"""Pictures. Images are in patient coordinates with axes along R, A and S; the patient's right is on the right."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from scipy import ndimage

from lowpet.image.gaussian import smooth
from lowpet.image.image import Image
from lowpet.image.masks import bounding_box, foreground
from lowpet.image.regions import Region

_VIEWS = {"axial": 2, "coronal": 1, "sagittal": 0}
_MOST_COLUMNS = 8


class Cuts:
    """The three planes through one voxel, cropped to the uptake."""

    def __init__(self, pet: Image, regions: np.ndarray | None = None) -> None:
        head = foreground(pet)
        self.box, self._voxel_mm = bounding_box(head, 8), pet.voxel_mm
        self.through = np.median(np.argwhere(head), axis=0).astype(int)
        if regions is not None and (regions == Region.HOT).any():
            depth = ndimage.distance_transform_edt(regions[self.box] == Region.HOT)
            self.through = np.add(np.unravel_index(depth.argmax(), depth.shape), [part.start for part in self.box])
        self.top = float(np.quantile(pet.data[head], 0.99)) or 1.0

    @classmethod
    def smoothed(cls, pet: Image, regions: np.ndarray | None = None) -> Cuts:
        """With a colour scale that noise does not stretch."""
        return cls(pet.with_data(smooth(pet.data, 6.0, pet.voxel_mm)), regions)

    def of(self, data: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        for axis in _VIEWS.values():
            across, up = np.delete(self._voxel_mm, axis)
            yield data[*self.box[:axis], self.through[axis], *self.box[axis + 1 :]].T, up / across


def _show(axes: Axes, cut: tuple[np.ndarray, float], colours: str, top: float) -> AxesImage:
    axes.set(xticks=[], yticks=[])
    return axes.imshow(cut[0], colours, aspect=cut[1], origin="lower", vmin=0, vmax=top, interpolation="nearest")


def side_by_side(
    title: str, images: dict[str, Image], mr: Image | None = None, regions: np.ndarray | None = None
) -> Figure:
    """A column for each image, on the first one's colour scale, through the largest hot lesion if there is one."""
    first = next(iter(images.values()))
    cuts = Cuts.smoothed(first, regions)
    columns = [(name, image.data, "inferno", 1.4 * cuts.top) for name, image in images.items()]
    if mr is not None:
        columns.insert(0, ("MR", mr.data, "gray", float(np.quantile(mr.data, 0.999))))
    bands = -(-len(columns) // _MOST_COLUMNS)
    across = -(-len(columns) // bands)
    figure = Figure((2.2 * across + 1, 7.5 * bands), dpi=110, layout="constrained")
    grid = figure.subplots(3 * bands, across, squeeze=False)
    places = [column for band in np.split(grid, bands) for column in band.T]
    for axes in np.ravel(places[len(columns) :]):
        axes.set_axis_off()
    for column, (name, data, colours, top) in zip(places, columns, strict=False):
        column[0].set_title(name, fontsize=10, parse_math=False)
        for axes, cut in zip(column, cuts.of(data), strict=True):
            shown = _show(axes, cut, colours, top)
    for axes, view in zip(grid[:, 0], [*_VIEWS] * bands, strict=True):
        axes.set_ylabel(view)
    figure.colorbar(shown, ax=grid, shrink=0.6, label=first.facts.get("Units", ""))
    figure.suptitle(title, parse_math=False)
    return figure


def overlay(mr: Image, pet: Image) -> Figure:
    """The MR with the PET's contours, above the PET with the MR's. Both are on one grid."""
    mr, pet = mr.reoriented(), pet.reoriented()
    pet = pet.with_data(smooth(pet.data, 5.0, pet.voxel_mm))
    cuts, mr_top = Cuts(pet), float(np.quantile(mr.data, 0.999)) or 1.0
    figure = Figure((11, 7.5), dpi=100, layout="constrained")
    grid = figure.subplots(2, 3)
    for (upper, lower), view, mr_cut, pet_cut in zip(grid.T, _VIEWS, cuts.of(mr.data), cuts.of(pet.data), strict=True):
        upper.set_title(view)
        _show(upper, mr_cut, "gray", mr_top)
        _show(lower, pet_cut, "inferno", 1.2 * cuts.top)
        if min(pet_cut[0].shape) > 1:
            upper.contour(pet_cut[0], [0.5 * cuts.top], colors="orange", linewidths=0.7)
            lower.contour(mr_cut[0], [0.45 * mr_top], colors="cyan", linewidths=0.5)
    grid[0, 0].set_ylabel("MR, with the PET's outline")
    grid[1, 0].set_ylabel("PET, with the MR's outline")
    return figure


def outlines(pet: Image, images: dict[str, Image]) -> Figure:
    """The PET's outline on each of some images of its grid."""
    pet = pet.with_data(smooth(pet.data, 8.0, pet.voxel_mm))
    cuts = Cuts(pet)
    figure = Figure((6 * len(images), 2.4), dpi=100, layout="constrained")
    for row, (name, image) in zip(
        np.split(figure.subplots(1, 3 * len(images)), len(images)), images.items(), strict=True
    ):
        row[1].set_title(f"{name}, with the PET's outline", fontsize=10)
        for axes, cut, (uptake, _) in zip(row, cuts.of(image.data), cuts.of(pet.data), strict=True):
            _show(axes, cut, "gray", float(np.quantile(image.data, 0.999)) or 1.0)
            if min(uptake.shape) > 1:
                axes.contour(uptake, [0.4 * cuts.top], colors="orange", linewidths=0.7)
    return figure
