"""Apply one method to every test subject at one count level, and score it. No image is saved."""

from pathlib import Path

import pandas as pd

from lowpet.evaluate.metrics import Scorer
from lowpet.evaluate.table import method_rows
from lowpet.io.outputs import write_table
from lowpet.study.cases import read_cases
from lowpet.study.job import job, job_device

with job(snakemake) as settings:
    setting = " ".join(f"{key}={value}" for key, value in settings.swept.items())
    swept, rows = {"sweep": settings.sweep, "setting": setting} if settings.sweep else {}, []
    for case in read_cases(settings.method, settings.cases, job_device(snakemake)):
        scorers = {kind: Scorer(reference, case.regions) for kind, reference in case.references.items()}
        wanted = next(iter(scorers.values())).wanted
        images = [each.result(case.mr, wanted) for each in case.realisations]
        names = case.names | {"method": snakemake.wildcards.label}
        inputs = [pet for each in case.realisations for pet in each.pets[:1]]
        rows.append(method_rows(names, images, inputs, scorers, **swept))
    write_table(pd.concat(rows), Path(snakemake.output[0]))
