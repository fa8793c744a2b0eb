"""Running small studies through the installed command."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from unittest.mock import patch

import numpy as np
import yaml
from helpers import PROMPT, addresses, points_from, save, timed, write_norm, write_scan

from lowpet.io.models import write_model
from lowpet.methods._denoiser import Model
from lowpet.runtime.shipped import ROOT
from lowpet.study.check import check_study, read_config

ODD = 'my dàta, O\'Neil "x" =<b>{a}$(id)&'  # a folder's name that must stay text
COMMAND = [str(Path(sys.executable).with_name("lowpet")), "run"]


def configure(folder, **values):
    (folder / "config").mkdir(exist_ok=True, parents=True)
    (folder / "config/config.yaml").write_text(yaml.safe_dump(values))


def list_scans(folder, *rows):
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [keys, *([row.get(key, "") for key in keys] for row in rows)]
    (folder / "config/scans.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))


def measure(folder, name, head, seed, decays=2e6):
    """A row for a 4 s scan of the head, in air."""
    rng, home = np.random.default_rng(seed), folder / ODD / name
    write_scan(home, timed(addresses(points_from(head.pet, decays, rng), rng) + PROMPT, 4))
    write_norm(home)
    save(home / "t1.nii", head.t1.data, head.t1.affine)
    files = {"listmode": "scan.l.hdr", "norm": "norm.n.hdr", "mr": "t1.nii"}
    return {"subject": name} | {key: f"{ODD}/{name}/{file}" for key, file in files.items()}


def run(folder, *options, succeeds=True, prefix=(), environment=None, **popen):
    result = subprocess.run(
        [*prefix, *COMMAND, *options],
        cwd=folder,
        env=os.environ | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        **popen,
    )
    assert (result.returncode == 0) == succeeds, result.stdout[-6000:]
    return result.stdout


def jobs_run(folder, *targets, **options):
    """Run for real; returns the jobs that did, named as their logs are."""
    logs = folder / "results/logs"
    before = {path: path.stat().st_mtime_ns for path in logs.rglob("*.log")}
    run(folder, *targets, **options)
    changed = (path for path in logs.rglob("*.log") if path.stat().st_mtime_ns != before.get(path))
    return {re.sub(r"\.log$", "", str(path.relative_to(logs))) for path in changed}


@contextmanager
def served(answer):
    """A server on loopback; yields its address and the paths asked for. `answer` gives a path's bytes, or None."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            content = answer(self.path)
            self.send_response(404 if content is None else 200)
            self.end_headers()  # with no length, as BrainWeb's has none
            self.wfile.write(content or b"")

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server, patch.dict(os.environ, no_proxy="127.0.0.1"):
        Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def write_lecture_models(folder):
    """Files without weights where reconstruction.yaml puts its models, so that unfamiliar.yaml can be planned."""
    plan = check_study(read_config(ROOT / "config/studies/reconstruction.yaml"))
    for label in filter(plan.learns, plan.compared):
        write_model(Model(plan.methods[label], False), folder / plan.results / f"models/30M/{label}.safetensors")
