"""Join all scores in one table."""

from pathlib import Path

import pandas as pd

from lowpet.io.outputs import write_table
from lowpet.study.job import job

with job(snakemake):
    parts = [pd.read_csv(path, dtype=str, keep_default_na=False) for path in snakemake.input]
    write_table(pd.concat(parts), Path(snakemake.output[0]))
