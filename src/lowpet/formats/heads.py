"""The two public sets of twenty heads: where their files are, downloading them, and reading them."""

import gzip
import hashlib
import io
import logging
import zlib
from pathlib import Path
from typing import Literal

lazy import numpy as np
lazy import requests

from lowpet.runtime.atomic import atomic
from lowpet.runtime.cache import cache_folder
from lowpet.runtime.errors import InputError
lazy from lowpet.formats.images import read_image
lazy from lowpet.image.image import Image

log = logging.getLogger(__name__)

Anatomy = Literal["mni152", "synthseg", "brainweb"]
HEADS = {"train": range(1, 10), "validation": range(10, 11), "test": range(11, 21)}

_SYNTHSEG_URL = (
    "https://raw.githubusercontent.com/BBillot/SynthSeg/3168fdf38ad220bd1927be43b67c5e9409a78ee7"
    "/data/training_label_maps"
)
_SYNTHSEG_SHA256 = (
    "edbf1229a0552f8ce37438d02f59e810583b71b0a1b4d31dc38e5e2b2517acb1",
    "65e64c6b9415f389dfda5182ec3a269836925b04166ea82f47b230e54980d0a4",
    "f746e2f90e4dccd7bbbdc18bdd6374e455ddb7fc044504a0a42edc8507cf1aa0",
    "fbcf9d5d3b946dc53cff2e9954abb8c8172960ac35b1bf80c3ca240b4feda140",
    "a53baa7b0faea832d45f8a5b9a234b2b6d4ca92bf5c98baeada4a935cc2f1183",
    "57d8c612469359da78b7c16647cc6979be461eb03b59805e7ebded51554f9ead",
    "feaa1e8f320e037709a51e30881fe8076a45fc06611a09bbd87e76f8f3f89826",
    "f4a9d39c5c64bc5457de84b10a4c4b47f3bb6257e9f396ffa61d290015f178d2",
    "6f41f2b755c97185167d887d95180ca4c754578f81cd30fe8119df1e20bb27d5",
    "4a0147bf1d52c6853176777554165d79a01656ddb8f8474da48b65d6218b664e",
    "02e468bbb652ff0da18eeb73932f09813150ef95155ba7669831849da8517196",
    "5d0a47dd3ff4d821cc758e388a49da5744bf86dee423ed93bf727472a8454d8d",
    "d11cf676fbd5b9316fe30acbca98c854cf88dbcee74a5fe22092ac91ccd8d3a1",
    "7b8d1783c1b5b71b454644169d848b28fa57a33ca4a9b49ff88ad897b8aea570",
    "a896e39351622c2e138195780ba267811d7d162df0da0091126550f5de3b74ff",
    "f48c442569883055440a930ad098b4e747d72deb6369f529e4486c36b0cbfe81",
    "b3497de68fe813494b619d71513bafc872b7e367ee442decd8fabc094f4402fc",
    "dbf3b2297907c88481594a2441a47aa13c75452cd7323fec0313b785b04c9671",
    "719d714096fdd3c0964ad9dae6115cef9de8d93a25105504879b0dfa844da0f8",
    "4c2ab7e6a7711a6e00b7e6c6b40d5fd8c318d0aea3c472248b97d9d4c8cea555",
)
_BRAINWEB_URL = "http://brainweb.bic.mni.mcgill.ca/cgi/brainweb1"
_BRAINWEB_SUBJECTS = (4, 5, 6, 18, 20, 38, *range(41, 55))
_BRAINWEB_SHAPE, _BRAINWEB_FIRST_MM = (362, 434, 362), (-90.25, -126.25, -72.25)
_BRAINWEB_VALUES = (0, 16, 32, 48, 64, 80, 96, 112, 128, 145, 161, 177)
_BRAINWEB_04_SHA256 = "717b5577026139a4ff584e0f19068899674ae6861d7100e3031d3866062c4bc2"  # unzipped; the only one known


def is_address(source: str | None) -> bool:
    return source is not None and source.lower().startswith(("http://", "https://"))


def head_file(anatomy: Anatomy, number: int, source: str | None) -> Path:
    """Where head 1 to 20 is or will be. `source` is a folder that holds the set, a mirror's address, or None."""
    name = f"training_seg_{number:02}.nii.gz"
    if anatomy == "brainweb":
        name = f"subject_{_BRAINWEB_SUBJECTS[number - 1]:02}.bin.gz"
        if source is None and (known := Path.home() / ".brainweb" / name).is_file():  # the brainweb package's cache
            return known
    return (cache_folder() if source is None or is_address(source) else Path(source).expanduser()) / name


def download_head(anatomy: Anatomy, number: int, mirror: str | None, path: Path) -> None:
    """Nothing is kept of a download that fails its check."""
    url, query = f"{(mirror or _SYNTHSEG_URL).rstrip('/')}/{path.name}", {}
    if anatomy == "brainweb":
        url = mirror or _BRAINWEB_URL
        query = {
            "do_download_alias": f"subject{_BRAINWEB_SUBJECTS[number - 1]:02}_crisp",
            "format_value": "raw_short",
            "zip_value": "gnuzip",
            "download_for_real": "[Start download!]",
        }
    advice = "or put the heads in a folder and name it with --config heads=FOLDER"
    try:
        response = requests.get(url, query, headers={"Accept-Encoding": "identity"}, timeout=120, stream=True)
        response.raise_for_status()
    except requests.RequestException as error:
        raise InputError(f"cannot download {path.name} ({error}); try again, {advice}") from None
    with response, atomic(path) as partial:
        # As sent: some servers label a .gz file as an encoding, and a client would then unzip it.
        partial.write_bytes(content := response.raw.read(decode_content=False))
        if anatomy == "brainweb":
            _brainweb(content, url, number)
        elif hashlib.sha256(content).hexdigest() != _SYNTHSEG_SHA256[number - 1]:
            raise InputError(f"{url}: its checksum is not that of SynthSeg's file; try again, {advice}")


def read_head(anatomy: Anatomy, number: int, path: Path) -> Image:
    """The set's own labels."""
    if anatomy == "brainweb":
        head = _brainweb(path.read_bytes(), path, number)
        return head.with_facts(Anatomy=f"BrainWeb subject {_BRAINWEB_SUBJECTS[number - 1]:02}")
    head = read_image(path)
    return head.with_data(head.data.round().astype("uint16")).with_facts(Anatomy=f"SynthSeg head {number:02}")


def _brainweb(content: bytes, origin: object, number: int) -> Image:
    size = 2 * int(np.prod(_BRAINWEB_SHAPE))
    try:
        raw = gzip.GzipFile(fileobj=io.BytesIO(content)).read(size + 1)
    except OSError, EOFError, zlib.error:
        raw = b""
    if len(raw) != size or not np.isin(values := np.frombuffer(raw, "<u2"), _BRAINWEB_VALUES).all():
        raise InputError(f"{origin}: not a whole BrainWeb discrete model, as gzipped raw shorts; download it again")
    if number == 1 and hashlib.sha256(raw).hexdigest() != _BRAINWEB_04_SHA256:
        log.warning("%s: differs from the known copy of BrainWeb's subject 04", origin)
    affine = np.diag([0.5, 0.5, 0.5, 1.0])
    affine[:3, 3] = _BRAINWEB_FIRST_MM
    return Image((values >> 4).astype(np.uint8).reshape(_BRAINWEB_SHAPE).T, affine)
