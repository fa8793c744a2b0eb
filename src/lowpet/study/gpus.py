"""Which jobs get a GPU, on which partition, and on which card."""

import fcntl
import os
import shutil
import socket
import subprocess
from itertools import count
from pathlib import Path

lazy import torch

_LOCKS = Path(".snakemake/lowpet")


def has_local_gpu() -> bool:
    """One that torch can see. Importing it takes seconds, so a machine without a driver is spared that."""
    return shutil.which("nvidia-smi") is not None and torch.cuda.device_count() > 0


def gpu_partitions(default: str | None) -> str | None:
    """Where SLURM has GPUs: None if nowhere, empty if in the default partition, or else the partitions' names.

    `default` is the user's own default partition, if they set one.
    """
    if not shutil.which("sinfo"):
        return None
    listing = subprocess.run(["sinfo", "--noheader", "--format=%P %a %G"], capture_output=True, text=True).stdout
    rows = (line.split() for line in listing.splitlines())
    names = list(dict.fromkeys(name for name, state, *gres in rows if state == "up" and "gpu" in "".join(gres)))
    if any(name.rstrip("*") in default.split(",") if default else name.endswith("*") for name in names):
        return ""
    return ",".join(name.rstrip("*") for name in names) or None


def take_card(cards: int) -> int:
    """A card for this process alone, until it ends, as long as there are no more jobs than cards."""
    _LOCKS.mkdir(parents=True, exist_ok=True)
    for slot in count() if cards > 1 else ():
        lock = os.open(_LOCKS / f"gpu-{socket.gethostname()}-{slot}.lock", os.O_CREAT | os.O_RDWR)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
        else:
            return slot % cards
    return 0
