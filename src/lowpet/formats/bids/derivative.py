"""A study's images as a BIDS derivative."""

import json
import shutil
from pathlib import Path

from lowpet.formats.bids.layout import entities, label, new_dataset, pet_path, with_numeric_settings
from lowpet.formats.image_names import beside

_README = """\
PET images that lowpet reconstructed and denoised, for research use only. `desc` names the method, as the study's
config does; `rec-frames` is a series. Each sidecar has the settings and the corrections.
"""


def write_derivative(folder: Path, title: str, images: list[tuple[str, str, bool, str]]) -> None:
    """Each image is a row's name, a method, whether it is a scan's series of frames, and the path of its .nii.gz.

    The name's session, task, tracer, reconstruction and run are kept. A series is marked as `rec-frames`. If the
    name has a `rec` of its own, `frames` is added to that only where the whole scan's image would have the same name.
    """
    wholes = {(name, method) for name, method, series, _ in images if not series}
    with new_dataset(folder, title, "derivative", _README) as dataset:
        for name, method, series, source in images:
            rec = entities(name).get("rec", "")
            marks = {"rec": f"{rec}frames"} if series and (not rec or (name, method) in wholes) else {}
            shutil.copyfile(source, path := pet_path(dataset, name, **marks, desc=label(method)))
            facts = with_numeric_settings(json.loads(beside(Path(source), ".json").read_bytes()))
            beside(path, ".json").write_text(json.dumps(facts | {"SkullStripped": False}, indent=1) + "\n")
