"""A check on an image's total activity."""

import logging

from torch import Tensor

from lowpet.acquisition.model import AcquisitionModel

log = logging.getLogger(__name__)

_NOTABLE = 0.05


def count_excess(model: AcquisitionModel, counts: Tensor, image: Tensor) -> float | None:
    """The share by which the image explains more trues than were counted; None if none were.

    An image cannot be negative, so with few counts it takes up some of the randoms and scatter as activity.
    """
    prompts = float(counts.sum())
    if (trues := prompts - float(model.background_total)) <= 0:
        return None
    excess = float((model.sensitivity * image).sum()) / trues - 1
    if excess > _NOTABLE + 3 * prompts**0.5 / trues:
        log.warning(
            "with so few counts the image holds %.0f %% too much activity, most of it in cold and deep regions; "
            "longer frames or fewer iterations lessen that",
            100 * excess,
        )
    return round(excess, 4)
