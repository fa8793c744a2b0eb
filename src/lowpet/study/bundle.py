"""Starting a study folder from the files that come with lowpet."""

import shutil
from pathlib import Path

from lowpet.runtime.errors import InputError
from lowpet.runtime.shipped import ROOT


def init_study(folder: Path) -> None:
    """Copy the demo's config, the empty table of scans and the profiles. It replaces no file."""
    sources = [ROOT / "config" / name for name in ("config.yaml", "scans.tsv", "README.md")]
    sources += (ROOT / "profiles").glob("*/*.yaml")
    targets = [folder / source.relative_to(ROOT) for source in sources]
    for target in targets:
        if target.exists():
            raise InputError(f"{target}: exists already; choose a folder that holds no study")
    for source, target in zip(sources, targets, strict=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
