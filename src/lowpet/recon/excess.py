"""A check on an image's total activity."""

from torch import Tensor

from lowpet.acquisition.model import AcquisitionModel
from lowpet.runtime.warnings import warn

_NOTABLE = 0.05


def count_excess(model: AcquisitionModel, counts: Tensor, image: Tensor) -> float | None:
    """The share by which the image explains more trues than were counted; None if none were.

    EM's image cannot be negative, so with few counts it takes up some of the randoms and scatter as activity.
    """
    prompts = float(counts.sum())
    if (trues := prompts - float(model.background_total)) <= 0:
        return None
    excess = float((model.sensitivity * image).sum()) / trues - 1
    if excess > _NOTABLE + 3 * prompts**0.5 / trues:
        warn(
            f"with so few counts the image holds {100 * excess:.0f} % too much activity, most of it in cold and deep "
            "regions; osem and mlem have this bias, and the default method, aml, is made to avoid it"
        )
    return round(excess, 4)
