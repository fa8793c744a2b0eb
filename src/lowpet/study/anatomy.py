"""The anatomy that a study names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowpet.formats.heads import Anatomy, read_head
from lowpet.image.image import Image
from lowpet.runtime.errors import about
from lowpet.simulate.anatomy import centred, synthseg_tissues, warped_mni152


def head_for(anatomy: Anatomy, number: int, files: Sequence[str], rng: np.random.Generator) -> tuple[Image, np.ndarray]:
    """A head's tissues, and its set's own labels on their grid. The template needs no number and no file."""
    if anatomy == "mni152":
        tissues = warped_mni152(rng)
        return tissues, 0 * tissues.data
    labels = read_head(anatomy, number, Path(files[0]))
    with about(files[0]):
        return (synthseg_tissues(labels), labels.data) if anatomy == "synthseg" else (centred(labels), 0 * labels.data)
