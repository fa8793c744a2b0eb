# The plan, and what all rules share. What each job is given is worked out in lowpet.study.

import json
import os
import re
import sys
from pathlib import Path

from lowpet.formats.heads import HEADS, is_address
from lowpet.methods._denoiser import Denoiser
from lowpet.methods._reconstruction import Reconstruction
from lowpet.runtime.cache import cache_folder
from lowpet.runtime.errors import InputError
from lowpet.study.config import NAME
from lowpet.study.entries import HALVES, NOISE_FREE, STANDARD
from lowpet.study.files import VARIED_BATCH, VARIED_NAMES, Files
from lowpet.study.fingerprint import job_settings
from lowpet.study.launch import PLAN_VARIABLE, frozen_plan, plan_for_run
from lowpet.study.making import Making
from lowpet.study.plan import FRAMES, FULL, REALIGNED, REFERENCE
from lowpet.study.resources import Needs
from lowpet.study.showing import Showing
from lowpet.study.targets import final_targets

try:
    if workflow.is_main_process:
        # The executor is not known yet, but only a cluster's has a limit on jobs as well as on cores.
        limits, given = workflow.resource_settings, workflow.config_settings
        partition = (limits.default_resources or {}).get("slurm_partition")
        local_cores = None if limits.nodes else limits.cores or 1
        PLAN = plan_for_run(config, given.config, given.configfiles, local_cores, partition and str(partition.raw))
    else:
        PLAN = frozen_plan()
except InputError as error:
    sys.exit(f"Error: {error}")
config.update(PLAN.config.model_dump(include={"device", "heads", "plugins"}))  # for jobs, but a change reruns none
FILES, MAKING, SHOWING, NEEDS = Files(PLAN), Making(PLAN), Showing(PLAN), Needs(PLAN)
# Jobs inherit this. With huge pages for their large arrays they take about a sixth less time.
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")


envvars:
    PLAN_VARIABLE,


onstart:
    # The limit is for clusters. Under it, each finished job leaves a timer that wakes the scheduler every second.
    if PLAN.local_cores:
        workflow.scheduler.job_rate_limiter = None


SCRIPTS = Path(workflow.basedir) / "workflow/scripts"
OUT, LOG = PLAN.results, FILES.logs
IMAGE_LOG = "/{subject}/{level}/{realisation}/{label}.log"
PHANTOM, SCAN = r"phantom-[a-z]+-\d+", f"(?!phantom-){NAME}"
UNSPLIT = f"(?![^/]+({'|'.join(HALVES)})/)[^/]+"


def one_of(names):
    return "|".join(names) or "(?!)"


def none_of(names):
    return f"(?!({one_of(names)})/)[^/]+"


IMAGE_ROWS = list(filter(PLAN.is_image, PLAN.scans))


wildcard_constraints:
    subject=NAME,
    level=r"[^/]+",
    realisation=r"\d+",
    label=NAME,
    variant=r"(\.no-mr)?",


def with_sidecar(stem):
    return {"image": stem + ".nii.gz", "sidecar": stem + ".json"}


def settings(script, **values):
    return job_settings(SCRIPTS / f"{script}.py", values)
