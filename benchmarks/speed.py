"""Times every stage beside its fastest peer, and through every interface. It prints the tables of docs/speed.md.

speed.py FOLDER
"""

import os
import subprocess
import sys
from pathlib import Path

if len(sys.argv) != 2:
    sys.exit(__doc__)
if missing := {"LOWPET_PARALLELPROJ", "LOWPET_STIR_BIN", "LOWPET_TEST_DATA"} - set(os.environ):
    sys.exit(f"set {', '.join(sorted(missing))}; docs/speed.md says to what")
print("| Stage | Input | lowpet, s | Peer | Peer, s | Ratio | Note |", "|---" * 7 + "|", sep="\n", flush=True)
for name in ("projector", "priors", "histogram", "listmode", "filters", "interfaces"):
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), Path(sys.argv[1]).resolve()], check=True)
