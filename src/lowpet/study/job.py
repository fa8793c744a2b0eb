"""What every rule's script does round its one library call."""

import hashlib
import json
import logging
import os
import resource
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import Any

lazy import torch

from lowpet.projectors.devices import choose_device
from lowpet.runtime.device import CPU, Device
from lowpet.runtime.errors import InputError
from lowpet.runtime.startup import spare_the_collector
from lowpet.study.gpus import take_card
lazy from lowpet.methods import load_plugin

log = logging.getLogger("lowpet")


@contextmanager
def job(snakemake: Any) -> Iterator[SimpleNamespace]:
    """Yields the job's settings. Output goes to the rule's log; a failure's cause goes to the terminal too."""
    spare_the_collector()
    # Snakemake sets OMP_NUM_THREADS and its like, but numba reads only a variable of its own.
    if numba := sys.modules.get("numba"):
        numba.set_num_threads(min(snakemake.threads, numba.config.NUMBA_NUM_THREADS))
    else:
        os.environ["NUMBA_NUM_THREADS"] = str(snakemake.threads)
    if "torch" in sys.modules:  # it shares numba's OpenMP pool
        torch.set_num_threads(snakemake.threads)
    began, terminal = time.monotonic(), sys.stderr
    with (
        Path(snakemake.log[0]).open("w", encoding="utf-8", buffering=1) as file,
        redirect_stdout(file),
        redirect_stderr(file),
    ):
        logging.basicConfig(stream=file, format="%(levelname)s: %(message)s")
        log.setLevel(logging.INFO)
        shown = logging.StreamHandler(terminal)
        shown.setLevel(logging.WARNING)
        shown.setFormatter(logging.Formatter(f"lowpet, {snakemake.rule} {' '.join(snakemake.wildcards)}: %(message)s"))
        log.addHandler(shown)
        log.info("visible GPUs: %s", os.environ.get("CUDA_VISIBLE_DEVICES", "not set"))
        try:
            for path in snakemake.config["plugins"]:
                load_plugin(path)
            yield SimpleNamespace(**json.loads(snakemake.params.settings))
        except (InputError, OSError) as error:
            log.error("%s", error)
            sys.exit(1)
        except Exception:
            log.error("%s", traceback.format_exc())
            sys.exit(1)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        log.info("done in %.1f s on %d threads, with %.0f MB", time.monotonic() - began, snakemake.threads, peak_mb)


def job_seed(study_seed: int, *job: object) -> int:
    """The same for a job whatever else the study holds, and whenever the job runs."""
    return int.from_bytes(hashlib.sha256(repr((study_seed, *map(str, job))).encode()).digest()[:4])


def job_method(snakemake: Any) -> dict[str, Any]:
    """What tells `reconstruct` or `denoise` the job's method: its model file, or else its name and settings."""
    if model := snakemake.input.get("model"):
        return {"model": model}
    return dict(json.loads(snakemake.params.settings)["method"])


def job_device(snakemake: Any) -> Device:
    """A job that was given no GPU leaves them all alone."""
    if not snakemake.resources.get("gpu"):
        return CPU
    return choose_device(snakemake.config["device"], take_card(torch.cuda.device_count()))
