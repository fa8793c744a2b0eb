"""An image's JSON sidecar: lowpet's own whole, and from another program's only what identifies nobody."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from lowpet import __version__
from lowpet.formats.free_text import identifies
from lowpet.formats.image_names import beside
from lowpet.formats.pet_fields import OF_THE_VALUES, safe_facts
from lowpet.runtime.errors import InputError

log = logging.getLogger(__name__)

SIDECAR_FORMAT = 1
_MOST_SIDECAR_BYTES = 1 << 26
_DEEPEST_IN_BIDS = 4  # the dataset, the subject, the session and the datatype
# A sidecar that names one of these says what the voxels' values mean.
_NEEDED = re.compile(r"""\b(Units|FrameDuration|FrameTimesStart|SUVFactor)["'”]?\s*[:=]""", re.IGNORECASE)


def sidecar_files(image: Path) -> list[Path]:
    """The image's own sidecar, whether or not it exists, after those that it inherits in a BIDS dataset."""
    own, stem = beside(image, ".json"), beside(image, "").name
    folders = image.absolute().parents[:_DEEPEST_IN_BIDS] if stem.startswith("sub-") and "_" in stem else ()
    top = next((n for n, folder in enumerate(folders) if (folder / "dataset_description.json").is_file()), None)
    if top is None:
        return [own]
    *entities, suffix = stem.split("_")
    inherited = [
        path
        for folder in folders[top::-1]
        for path in sorted(folder.glob("*.json"), key=lambda path: (path.name.count("_"), path.name))
        if path.stem.split("_")[-1] == suffix and set(path.stem.split("_")[:-1]) <= set(entities)
    ]
    return [*(path for path in inherited if path != own.absolute()), own]


def _fields(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MOST_SIDECAR_BYTES:
        raise InputError(f"{path}: a sidecar may have at most {_MOST_SIDECAR_BYTES:,} bytes")
    content, where = path.read_bytes(), ""
    text = content.decode(json.detect_encoding(content), "replace")
    try:
        if isinstance(fields := json.loads(text, strict=False), dict):
            return fields
    except json.JSONDecodeError as error:
        where = f" (line {error.lineno}, column {error.colno}: {error.msg})"
    except ValueError, RecursionError:
        pass
    if needed := _NEEDED.search(text):
        raise InputError(f"{path}: not a JSON object{where}, and it gives the image's {needed[1]}; mend or remove it")
    log.warning("%s: not a JSON object%s; the image is read without it", path.name, where)
    return {}


def read_sidecar(image: Path) -> dict[str, Any]:
    """The facts about an image file. A flawed sidecar is refused only if it gives the units or the frames' times."""
    *above, path = sidecar_files(image)
    inherited = {key: value for each in above for key, value in _fields(each).items() if key not in OF_THE_VALUES}
    own = _fields(path) if path.is_file() else {}
    if "LowpetFormat" not in own:
        return safe_facts(inherited | own, path.name)
    if own["LowpetFormat"] != SIDECAR_FORMAT:
        raise InputError(f"{path}: has format {own['LowpetFormat']!r}, not {SIDECAR_FORMAT}; upgrade lowpet")
    return safe_facts(inherited, path.name) | {key: value for key, value in own.items() if not identifies(key)}


def sidecar_text(facts: dict[str, Any]) -> str:
    marks = {"SoftwareName": "lowpet", "SoftwareVersion": __version__, "LowpetFormat": SIDECAR_FORMAT}
    return json.dumps(facts | marks, indent=1, sort_keys=True) + "\n"
