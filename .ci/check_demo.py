"""Holds the demo's results to the figures that it is known to give. Usage: check_demo.py RESULTS"""

import sys
from pathlib import Path

import pandas as pd

# NRMSE in %, in the brain and in hot lesions. Training rounds differently on each processor.
EXPECTED = {
    "plain": (42.8, 37.4),
    "psf": (41.3, 35.9),
    "gaussian": (32.5, 28.1),
    "nlm": (26.2, 34.1),
    "micronet": (19.9, 30.8),
    "keepnet": (17.8, 17.6),
}
TOLERANCE = {"micronet": 0.15}

results = Path(sys.argv[1])
table = pd.read_csv(results / "metrics.csv").set_index(["method", "region"])
found = table.nrmse_percent.unstack()[["brain", "hot lesions"]].assign(activity=table.activity_percent[:, "brain"])
print(found.round(1))
assert set(found.index) == set(EXPECTED), "the table has other methods"
for method, errors in EXPECTED.items():
    off = (found.loc[method, ["brain", "hot lesions"]] / list(errors) - 1).abs().max()
    assert off < TOLERANCE.get(method, 0.03), f"{method} is {off:.0%} off its errors of {errors}"
assert found.activity.between(96, 104).all(), "a method changes the brain's activity"
assert "keepnet" in (results / "report.html").read_text("utf-8")
