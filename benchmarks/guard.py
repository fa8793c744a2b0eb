"""What the guard and the MR's alignment cost keepnet on ordinary heads, and what they gain where they are needed.

It simulates heads 3, 7 and 10, and takes four minutes on one core. LOWPET_TEST_DATA must be set.
"""

import os

import numpy as np
import pandas as pd

from lowpet.evaluate.metrics import Scorer
from lowpet.methods._denoising import run_denoiser
from lowpet.methods.keepnet import Keepnet
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import CPU
from lowpet.simulate.phantom import make_phantom
from lowpet.simulate.poisson import expected_scan, realisation
from lowpet.study.anatomy import head_for

MODEL, OFF = Keepnet().untrained(), np.eye(4)
OFF[:3, 3] = 2, -2, 2


def rows(number):
    rng, labels = (
        np.random.default_rng(number),
        f"{os.environ['LOWPET_TEST_DATA']}/heads/training_seg_{number:02}.nii.gz",
    )
    head = make_phantom(head_for("synthseg", number, [labels], rng)[0], rng)
    scorer = Scorer(head.pet, head.regions.data)
    for counts in (30e6, 3e6):
        pet = Osem().run(realisation(expected_scan(head.pet, head.mu, counts), 1), CPU)[0]
        for name, (mr, options) in {
            "unguarded": (head.t1, {"guard": False, "align": False}),
            "default": (head.t1, {}),
            "MR 3.5 mm off": (head.t1.moved(OFF), {}),
        }.items():
            image = run_denoiser([pet], mr, MODEL, CPU, **options)
            errors = dict(zip(("brain", "hot", "cold"), scorer([image.data]).nrmse_percent, strict=True))
            yield {"M": counts / 1e6, "with": name, **errors, "MR moved": "MovingToFixedRAS" in image.facts}


if __name__ == "__main__":
    table = pd.DataFrame(row for number in (3, 7, 10) for row in rows(number))
    print("Mean NRMSE in %, and the share of heads whose MR was moved")
    print(table.groupby(["M", "with"], sort=False).mean().round(2).to_string())
