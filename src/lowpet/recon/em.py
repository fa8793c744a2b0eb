"""Expectation maximisation: one update for every model."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from lowpet.acquisition.model import DATA_AXES, AcquisitionModel
from lowpet.runtime.progress import progress

# A voxel that none of a subset's events crosses becomes zero for good, which biases the image: at 15,000 counts a
# subset a brain phantom lost 9 % of its activity. This many are enough for voxels of 2 mm.
FEWEST_COUNTS_PER_SUBSET = 100_000
_IMAGE = (-3, -2, -1)


def em_update(model: AcquisitionModel, counts: Tensor, image: Tensor) -> Tensor:
    """x / s * A^T(m / (A x + r)). A voxel that the model does not see keeps its value."""
    if image.requires_grad:
        seen = model.sensitivity > 0
        return image * torch.where(seen, model.adjoint_of_ratio(image, counts) / (model.sensitivity + ~seen), 1.0)
    return model.adjoint_of_ratio(image, counts).div_(model.sensitivity).nan_to_num_(1.0, 1.0).mul_(image)


def usable_subsets(subsets: int, counts: float, fewest: float = FEWEST_COUNTS_PER_SUBSET) -> int:
    """The largest divisor of `subsets` that leaves enough counts in each."""
    return max(n for n in range(1, subsets + 1) if subsets % n == 0 and (n == 1 or counts / n >= fewest))


def total_sensitivity(model: AcquisitionModel, parts: list[AcquisitionModel]) -> Tensor:
    """The model's, within its support. It is the sum of its subsets', which saves a back-projection."""
    return sum((part.sensitivity for part in parts[1:]), parts[0].sensitivity) * model.support


def without_subnormals(image: Tensor) -> Tensor:
    """In place. Values on their way to zero would become subnormal, which processors handle slowly."""
    return image.masked_fill_(image < 1e-18 * image.mean(_IMAGE, keepdim=True), 0)


def uniform_start(model: AcquisitionModel, parts: list[AcquisitionModel], counts: Tensor) -> Tensor:
    """At the level that explains the counts. `parts` are the model's subsets."""
    total = counts.sum(DATA_AXES, keepdim=True)
    seen = total_sensitivity(model, parts)
    trues = torch.maximum(total - model.background_total, total / 10)
    return (seen > 0) * (trues / seen.sum(_IMAGE, keepdim=True)).nan_to_num(0.0, 0.0)


def osem(
    model: AcquisitionModel,
    counts: Tensor,
    iterations: int,
    subsets: int = 1,
    fewest: float = FEWEST_COUNTS_PER_SUBSET,
    update: Callable[[AcquisitionModel, Tensor, Tensor], Tensor] = em_update,
    start: Tensor | None = None,
) -> Iterator[Tensor]:
    """Yields the image after each iteration of `subsets` updates; with one subset this is MLEM.

    Too few counts are split into fewer subsets (`usable_subsets`), with the same number of updates.
    """
    parts = model.subsets(usable_subsets(subsets, float(counts.sum(DATA_AXES).min()), fewest))
    image = uniform_start(model, parts, counts) if start is None else start
    for _ in progress(range(iterations), "EM"):
        for number in range(subsets):
            part = parts[number % len(parts)]
            image = update(part, part.select(counts), image)
        yield without_subnormals(image)


def last(iterates: Iterator[Tensor]) -> Tensor:
    for image in iterates:  # noqa: B007
        pass
    return image
