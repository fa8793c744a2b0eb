"""Find the brain in a measured scan's reference image."""

from pathlib import Path

import numpy as np

from lowpet.formats.images import read_image, write_image
from lowpet.image.image import Image
from lowpet.image.masks import brain_from_pet
from lowpet.image.regions import Region
from lowpet.study.job import job

with job(snakemake):
    pet = read_image(Path(snakemake.input[0]))
    regions = np.where(brain_from_pet(pet), Region.BRAIN, Region.OUTSIDE).astype(np.uint8)
    write_image(Image(regions, pet.affine), Path(snakemake.output.image))
