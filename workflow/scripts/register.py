"""Put a scan's MR on its PET grid, and draw the overlay."""

from pathlib import Path

from lowpet.evaluate.figures import overlay
from lowpet.formats.images import read_image, write_image
from lowpet.image.registration import registered
from lowpet.image.resample import resample_like
from lowpet.io.outputs import write_figure
from lowpet.study.job import job

with job(snakemake) as settings:
    mr, pet = read_image(Path(settings.mr)), read_image(Path(snakemake.input.pet))
    placed = registered(mr, pet) if settings.align else resample_like(mr, pet)
    write_figure(overlay(placed, pet), Path(snakemake.output.overlay))
    write_image(placed, Path(snakemake.output.image))
