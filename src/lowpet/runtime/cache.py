"""What is slow to fetch or to work out, kept in the user's cache folder. Any of it can be deleted."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from lowpet.runtime.atomic import atomic

log = logging.getLogger(__name__)

_MOST_BYTES = 1 << 30  # of arrays; those that were used longest ago go first


def cache_folder() -> Path:
    return user_cache_path("lowpet")


def cached_array(name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """The name must be a digest of all that the array depends on. Only the user can read it."""
    path = cache_folder() / "arrays" / f"{name}.npy"
    with suppress(OSError, ValueError, EOFError):
        stored = np.load(path)
        path.touch()
        return np.asarray(stored)
    array = make()
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with atomic(path) as partial:
            np.save(partial, array)
        files = sorted((file.stat().st_mtime, file.stat().st_size, file) for file in path.parent.iterdir())[::-1]
        for (_, _, file), total in zip(files[1:], np.cumsum([size for _, size, _ in files])[1:], strict=True):
            if total > _MOST_BYTES:
                file.unlink()
    except OSError as error:
        log.info("the cache could not be updated: %s", error.strerror)
    return array
