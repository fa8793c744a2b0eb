from collections.abc import Iterator

import torch
from torch import Tensor

from lowpet.acquisition.model import DATA_AXES, AcquisitionModel
from lowpet.recon.em import uniform_start, usable_subsets
from lowpet.runtime.progress import progress

SHIFT = 0.15


def aml(model, counts, iterations, subsets=1, shift=SHIFT, start=None):
    parts = model.subsets(subsets)
    sens = sum((part.sensitivity for part in parts[1:]), parts[0].sensitivity) * model.support
    vx, vy, vz = model.projector.grid.voxel_mm
    depth = (shift * vx * vy * vz / sens).nan_to_num_(0, 0)
    shifted = [part.forward(depth) + part.select(counts) for part in parts]
    image = (uniform_start(model, parts, counts) if start is None else start) + depth
    average = usable_subsets(subsets, float(counts.sum(DATA_AXES).min())) < subsets
    for it in progress(range(iterations), "EM"):
        total = 0
        for part, data in zip(parts, shifted):
            image = part.adjoint_of_ratio(image, data).div_(part.sensitivity).nan_to_num_(1.0, 1.0).mul_(image)
            total = total + image
        yield (total / subsets if average and it else image) - depth
