"""Rows of the metrics table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lowpet.errors import InputError
from lowpet.evaluate.metrics import score
from lowpet.image.volume import Volume

TABLE_FORMAT = 1


def method_rows(subject: str, realisations: Sequence[Volume], reference: Volume, regions: np.ndarray) -> pd.DataFrame:
    """One method's scores on a test subject, with what its images say about its training."""
    facts = realisations[0].facts
    record = facts.get("Denoising", {})
    if subject in record.get("training_subjects", ()):
        raise InputError(f"{subject} cannot be a test subject: the {record['method']} model learned from it")
    return score((image.data for image in realisations), reference, regions).assign(
        prompts=round(np.mean([image.facts["Prompts"] for image in realisations])),
        uses_mr=record.get("uses_mr", False),
        training_counts=record.get("training_counts") and round(record["training_counts"]),
        training_steps=record.get("training_steps"),
        still_improving=record.get("still_improving"),
        format=TABLE_FORMAT,
    )
