"""Progress bars that appear only for long work, and only on a terminal."""

from collections.abc import Iterable

from tqdm import tqdm


def progress[Item](items: Iterable[Item], label: str) -> Iterable[Item]:
    return tqdm(items, desc=label, disable=None, leave=False, delay=0.3)
