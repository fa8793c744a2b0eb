"""Split one scan's counts into two independent halves."""

from pathlib import Path

from lowpet.acquisition.split import halves
from lowpet.io.acquisitions import read_acquisition, write_acquisition
from lowpet.study.job import job

with job(snakemake) as settings:
    for half, path in zip(
        halves(read_acquisition(Path(snakemake.input[0])), settings.seed), snakemake.output, strict=True
    ):
        write_acquisition(half, Path(path))
