"""Try one method with a misleading, misplaced or missing MR, on every test subject at one count level."""

from pathlib import Path

import pandas as pd

from lowpet.evaluate.robustness import robustness_rows
from lowpet.evaluate.table import TABLE_FORMAT
from lowpet.io.outputs import write_table
from lowpet.study.cases import read_cases
from lowpet.study.job import job, job_device

with job(snakemake) as settings:
    tables, keys = {}, ["subject", "level", "sampling", "reference", "method"]
    for case, seed in zip(
        read_cases(settings.method, settings.cases, job_device(snakemake)), settings.seeds, strict=True
    ):
        kind, reference = next(iter(case.references.items()))
        names = case.names | {"reference": kind, "method": snakemake.wildcards.label}
        tables[*map(names.get, keys)] = robustness_rows(case.realisations[0], case.mr, reference, case.regions, seed)
    write_table(pd.concat(tables, names=keys).reset_index(keys).assign(format=TABLE_FORMAT), Path(snakemake.output[0]))
