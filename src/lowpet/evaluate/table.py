"""Rows of the metrics table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lowpet.evaluate.metrics import Scorer
from lowpet.image.image import Image
from lowpet.runtime.errors import InputError

TABLE_FORMAT = 1


def method_rows(
    names: dict[str, str], images: Sequence[Image], inputs: Sequence[Image], scorers: dict[str, Scorer], **more: Any
) -> pd.DataFrame:
    """One method's scores on a test subject, by each kind of reference, with what its images say about its training.

    `names` are the subject, level, sampling and method. `inputs` are what a denoiser made `images` from.
    """
    record = images[0].facts.get("Denoising") or images[0].facts.get("ReconModel", {})
    if names["subject"] in record.get("training_subjects", ()):
        raise InputError(f"{names['subject']} cannot be a test subject: the {record['method']} model learned from it")
    arrays = [image.data for image in images], [image.data for image in inputs]
    rows = pd.concat({kind: scorer(*arrays) for kind, scorer in scorers.items()}, names=["reference"])
    prompts = np.mean([image.facts.get("Prompts", np.nan) for image in images])
    rows = rows.reset_index("reference").assign(
        prompts=None if np.isnan(prompts) else round(prompts),
        uses_mr=record.get("uses_mr", False),
        training_counts=record.get("training_counts") and round(record["training_counts"]),
        training_steps=record.get("training_steps"),
        still_improving=record.get("still_improving"),
        training_images=record.get("training_images"),
        parameters=record.get("parameters"),
        rebinned=record.get("rebinned", False),
        training_seconds=record.get("training_seconds"),
        seconds_per_scan=np.mean([image.facts.get("ComputeSeconds", np.nan) for image in images]),
        format=TABLE_FORMAT,
        **names,
        **more,
    )
    first = ["subject", "level", "sampling", "reference", "method"]
    return rows[[*first, *rows.columns.drop(first)]]
