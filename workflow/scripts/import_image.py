"""Bring a row's image into the study, as NIfTI without the patient's details."""

from lowpet.formats.images import read_image
from lowpet.study.job import job

with job(snakemake) as settings:
    read_image(settings.image, series=True).save(snakemake.output.image)
