"""For processes that run one command or one job."""

import atexit
import gc
import sys


def spare_the_collector() -> None:
    """Spares half a second of searching the objects of torch and numba for cycles, as they load and at exit."""
    gc.set_threshold(5_000, 20, 1_000)
    atexit.register(_freeze)


def _freeze() -> None:
    if "triton" not in sys.modules:  # torch's optimisers load it, and it lists all its objects that are not freed
        gc.freeze()
