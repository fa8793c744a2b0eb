"""Sum realigned frames."""

from pathlib import Path

from lowpet.formats.images import read_image, write_image
from lowpet.recon.frames import sum_frames
from lowpet.study.job import job

with job(snakemake):
    write_image(sum_frames(read_image(Path(snakemake.input[0]), series=True)), Path(snakemake.output.image))
