"""Copy the whole scans' images into a BIDS derivative."""

from pathlib import Path

from lowpet.formats.bids import write_derivative
from lowpet.study.job import job

with job(snakemake) as settings:
    write_derivative(Path(snakemake.output[0]), settings.title, settings.images)
