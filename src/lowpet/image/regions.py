"""The labels of a region image."""

from enum import IntEnum


class Region(IntEnum):
    """Lesions lie in the brain, so the whole brain is every label but OUTSIDE."""

    OUTSIDE = 0
    BRAIN = 1
    HOT = 2
    COLD = 3
    MR_ONLY = 4  # a lesion that the MR shows and the uptake does not
