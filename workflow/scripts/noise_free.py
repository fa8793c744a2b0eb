"""Make a phantom's noise-free image."""

from pathlib import Path

from lowpet.formats.images import read_image, write_image
from lowpet.simulate.noise_free import noise_free
from lowpet.study.job import job

with job(snakemake) as settings:
    write_image(noise_free(read_image(Path(snakemake.input[0])), settings.iterations), Path(snakemake.output.image))
