# The plan, the paths, and what all rules share.

import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

from lowpet.runtime.errors import InputError
from lowpet.runtime.cache import cache_folder
from lowpet.formats.heads import HEADS, is_address
from lowpet.methods import all_methods
from lowpet.study.config import NAME
from lowpet.study.entries import HALVES, NOISE_FREE, STANDARD, VARIED
from lowpet.study.fingerprint import code_fingerprint, module_file
from lowpet.study.launch import PLAN_VARIABLE, frozen_plan, plan_for_run
from lowpet.study.plan import FRAMES, FULL, NO_MR, REALIGNED, REFERENCE
from lowpet.study.resources import Needs

try:
    if workflow.is_main_process:
        # The executor is not known yet, but only a cluster's has a limit on jobs as well as on cores.
        limits = workflow.resource_settings
        local_cores = None if limits.nodes else limits.cores or 1
        PLAN = plan_for_run(config, workflow.config_settings.config, workflow.config_settings.configfiles, local_cores)
    else:
        PLAN = frozen_plan()
except InputError as error:
    sys.exit(f"Error: {error}")
config.update(device=PLAN.config.device, heads=PLAN.config.heads)  # for jobs, but a change reruns none
NEEDS = Needs(PLAN)
# Jobs inherit this. With huge pages for their large arrays they take about a sixth less time.
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")


envvars:
    PLAN_VARIABLE,


onstart:
    # The limit is for clusters. Under it, each finished job leaves a timer that wakes the scheduler every second.
    if PLAN.local_cores:
        workflow.scheduler.job_rate_limiter = None


SCRIPTS = Path(workflow.basedir) / "workflow/scripts"
OUT, SHARED, COUNTS = PLAN.results, PLAN.shared, PLAN.counts_file
SUBJECT = SHARED + "/subjects/{subject}/"
IMAGE = SHARED + "/images/{subject}/{level}/{realisation}/{label}"
DENOISED = OUT + "/images/{subject}/{level}/{realisation}/{label}"
MODEL = OUT + "/models/{level}/{label}{variant}.safetensors"
SCORES = OUT + "/scores/{subject}/{level}.csv"
TRIAL = OUT + "/trials/{level}/{label}.csv"
ITERATE_SCORES = OUT + "/scores/{subject}/{level}/{label}.csv"
FIGURE = OUT + "/figures/{subject}/{level}.png"
LOG = OUT + "/logs/"

GIVEN_MODELS = {entry.model for entry in PLAN.denoisers.values()}
FRAMED = FRAMES, REALIGNED
PHANTOM, SCAN = r"phantom-[a-z]+-\d+", f"(?!phantom-){NAME}"


UNSPLIT = f"(?![^/]+({'|'.join(HALVES)})/)[^/]+"


def one_of(names):
    return "|".join(names) or "(?!)"


wildcard_constraints:
    subject=NAME,
    level=r"[^/]+",
    realisation=r"\d+",
    label=NAME,
    variant=r"(\.no-mr)?",


def with_sidecar(stem):
    return {"image": stem + ".nii.gz", "sidecar": stem + ".json"}


def image(subject, level, realisation, label, suffix=".nii.gz"):
    pattern = DENOISED if label in PLAN.denoisers else IMAGE
    return pattern.format(subject=subject, level=level, realisation=realisation, label=label) + suffix


def of_subject(subject, name):
    return SUBJECT.format(subject=subject) + name + ".nii.gz"


def reference_image(subject, kind):
    if kind == "truth":
        return of_subject(subject, "truth")
    return image(subject, FULL if kind == "whole-scan" else REFERENCE, 1, "plain")


def settings(script, **values):
    """All that decides a job's result, its code included, as one text.

    Snakemake compares parameters as a set of values without their names, so it would miss two that swap.
    """
    sources = [SCRIPTS / f"{script}.py"]
    if "method" in values:
        sources.append(module_file(all_methods()[values["method"]["method"]].__module__))
    return json.dumps(values | {"code": code_fingerprint(*sources)})


def files_in(value):
    """Every file that some settings name, however deep."""
    if isinstance(value, dict | list):
        return sorted(
            {path for part in (value.values() if isinstance(value, dict) else value) for path in files_in(part)}
        )
    return (
        [value]
        if isinstance(value, str) and (value.startswith((OUT + "/", SHARED + "/")) or value in GIVEN_MODELS)
        else []
    )
