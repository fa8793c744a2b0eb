"""Keep the resolved settings with the results."""

import json
from pathlib import Path

from lowpet.runtime.atomic import atomic
from lowpet.study.job import job

with job(snakemake) as settings, atomic(Path(snakemake.output[0])) as partial:
    partial.write_text(json.dumps(settings.resolved, indent=1) + "\n")
