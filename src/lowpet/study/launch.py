"""Starting a study's workflow."""

import hashlib
import os
from pathlib import Path
from typing import Any

from lowpet.methods import load_plugin
from lowpet.projectors.devices import choose_device
from lowpet.runtime.atomic import atomic
from lowpet.study.check import CONFIG_FILE, check_study, read_config
from lowpet.study.config import merged
from lowpet.study.gpus import gpu_partitions, has_local_gpu
from lowpet.study.plan import MOST_IN_BATCH, Batch, Plan

PLAN_VARIABLE = "LOWPET_PLAN"


def _batches(plan: Plan) -> list[Batch]:
    """Realisations that exist are never in a job with ones that do not, or adding one would remake the others."""
    found: dict[tuple[str, tuple[int, ...]], list[str]] = {}
    for subject in (name for name, scan in plan.scans.items() if not scan.pairs):
        for level in plan.sampled_levels(subject):
            by_state: dict[bool, list[int]] = {}
            for number in plan.realisations(subject, level):
                path = Path(plan.counts_file.format(subject=subject, level=level, realisation=number))
                by_state.setdefault(path.exists(), []).append(number)
            for numbers in by_state.values():
                for begin in range(0, len(numbers), MOST_IN_BATCH):
                    found.setdefault((level, tuple(numbers[begin : begin + MOST_IN_BATCH])), []).append(subject)
    return [Batch(*key, subjects) for key, subjects in found.items() if len(key[1]) > 1]


def plan_for_run(
    overrides: dict[str, Any],
    typed: dict[str, Any],
    config_files: list[str],
    local_cores: int | None,
    partition: str | None = None,
) -> Plan:
    """Check the study and freeze its plan where cluster jobs will find it.

    `overrides` is what Snakemake read from --configfile and --config, and `typed` the second alone. A config file
    given there takes the place of config/config.yaml, so nothing of the demo leaks into it.
    `local_cores` is None on a cluster, where `partition` is the user's default one.
    """
    for path in config_files:
        read_config(Path(path))  # for its checks
    plan = check_study(merged({} if config_files else read_config(CONFIG_FILE), overrides), typed)
    plan.batches, plan.local_cores, on_cluster = _batches(plan), local_cores, local_cores is None
    if plan.config.device == "cuda" and not on_cluster:
        choose_device("cuda")
    if plan.config.device != "cpu":
        plan.gpu_partition = gpu_partitions(partition) if on_cluster else None
        found = plan.gpu_partition is not None if on_cluster else has_local_gpu()
        plan.gpus = plan.config.device == "cuda" or found
    text = plan.model_dump_json()
    frozen = Path(".snakemake/lowpet", hashlib.sha256(text.encode()).hexdigest()[:16] + ".json")
    if not frozen.exists():
        with atomic(frozen) as partial:
            partial.write_text(text, "utf-8")
    os.environ[PLAN_VARIABLE] = str(frozen)
    return plan


def frozen_plan() -> Plan:
    plan = Plan.model_validate_json(Path(os.environ[PLAN_VARIABLE]).read_bytes())
    for path in plan.config.plugins:
        load_plugin(path)
    return plan
