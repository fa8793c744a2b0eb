"""The table of measured scans, as spreadsheets and editors save it."""

import csv
import io
import logging
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from lowpet.corrections.nuclides import parse_nuclide
from lowpet.runtime.errors import InputError, describe
from lowpet.scanner.frame import parse_frames
from lowpet.scanner.orientation import parse_orientation
from lowpet.study.config import NAME

log = logging.getLogger(__name__)

Split = Literal["train", "validation", "test"]

_COLUMNS = {
    "subject": ("subject", "subjectid", "participantid"),
    "listmode": ("listmode",),
    "image": ("image", "petimage"),
    "norm": ("norm",),
    "mu": ("mu", "mumap", "mumaps"),
    "mr": ("mr", "mri", "t1"),
    "split": ("split",),
    "start_s": ("starts", "start"),
    "stop_s": ("stops", "stop"),
    "frames": ("frames",),
    "nuclide": ("nuclide", "radionuclide"),
    "dose_mbq": ("dosembq",),
    "injected_s": ("injecteds",),
    "weight_kg": ("weightkg",),
    "orientation": ("orientation", "patientorientation", "patientposition"),
    "notes": ("notes", "note", "comment", "comments"),
}
_COLUMN_OF = {spelling: column for column, spellings in _COLUMNS.items() for spelling in spellings}
_MISSPELT = [key for key in _COLUMN_OF if "image" not in key]  # "age" is not; a column of images shows by its paths
_FILES, _NUMBERS = ("listmode", "image", "norm", "mr"), ("start_s", "stop_s", "dose_mbq", "injected_s", "weight_kg")
_OF_IMAGES = "subject", "image", "mr"
_EMPTY = ("-", "n/a", "na", "none", "null", "nan", "#n/a")
_SPLITS = {"training": "train", "val": "validation", "valid": "validation", "validate": "validation", "testing": "test"}


class Scan(BaseModel):
    """One row. A scan without a split is reconstructed and denoised, but not sampled, scored or learned from."""

    model_config = ConfigDict(allow_inf_nan=False)

    subject: str
    listmode: str | None = None
    image: str | None = None
    norm: str | None = None
    mu: list[str] = []
    mr: str | None = None
    split: Split | None = None
    start_s: float | None = Field(None, ge=0)
    stop_s: float | None = Field(None, gt=0)
    frames: list[tuple[float, float]] = []
    nuclide: Annotated[str, AfterValidator(parse_nuclide)] | None = None
    dose_mbq: float | None = None
    injected_s: float | None = None
    weight_kg: float | None = None
    orientation: Annotated[str, AfterValidator(parse_orientation)] | None = None

    @model_validator(mode="after")
    def _listmode_or_image(self) -> Self:
        if (self.listmode is None) == (self.image is None):
            raise ValueError("give either 'listmode' or 'image'")
        others = [key for key in _COLUMNS if getattr(self, key, None) not in (None, []) and key not in _OF_IMAGES]
        if self.image and others:
            raise ValueError(f"{others[0]}: needs listmode, and this row is an image; leave it empty")
        return self

    @field_validator("subject")
    @classmethod
    def _safe_name(cls, name: str) -> str:
        if not re.fullmatch(NAME, name) or name.lower().startswith("phantom-"):
            raise ValueError(
                f"{name!r} cannot name a folder; use up to 64 letters, digits, - and _, not starting with 'phantom-'"
            )
        return name

    @field_validator("split", mode="before")
    @classmethod
    def _split_spelling(cls, text: str | None) -> str | None:
        return text and _SPLITS.get(text.lower(), text.lower())

    @field_validator("frames", mode="before")
    @classmethod
    def _frame_list(cls, text: object) -> object:
        return parse_frames(text) if isinstance(text, str) else text


def _key(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _rows(path: Path) -> tuple[list[str], list[tuple[int, list[str]]], str]:
    """The header's cells, the numbered rows below it, and the separator. The header names both key columns."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8'") from None
    for delimiter in "\t;,|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}: is not a table ({error})") from None
        for index, (_, cells) in enumerate(rows):
            found = {_COLUMN_OF.get(_key(cell)) for cell in cells}
            if "subject" in found and found & {"listmode", "image"}:
                return cells, rows[index + 1 :], delimiter
    raise InputError(
        f"{path}: no row names the columns 'subject' and 'listmode' or 'image'; separate them by tabs, commas or "
        "semicolons"
    )


def _locate(name: str, table: Path) -> str:
    """Relative to the study folder or to the table, whichever has it."""
    written = [Path(name).expanduser(), Path(name.replace("\\", "/"))]
    found = {path.resolve(): path for each in written for path in (table.parent / each, each) if path.exists()}
    if len(found) > 1:
        raise InputError(f"{name} is both in the study folder and beside the table; give its full path")
    if not found:
        raise InputError(f"{name}: no such file or folder; give its path from the study folder, or in full")
    return str(found.popitem()[1])


def _number(cell: str, commas_are_decimal: bool) -> str:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}[,{'.' * commas_are_decimal}]\d{{3}}", cell):
        raise InputError(f"the mark in {cell!r} could be for thousands or decimals; drop it, or add a fourth decimal")
    return cell.replace(",", ".")


def _columns(header: list[str], rows: list[list[str]], path: Path, problems: list[str]) -> list[str | None]:
    """Each heading's meaning. A cohort's other columns are passed over, unless they look meant for lowpet."""
    columns = [_COLUMN_OF.get(_key(cell)) for cell in header]
    for index, heading in enumerate(header):
        if heading and columns[index] is None:
            has_files = any(
                re.search(r"[/\\].*[a-z]{2}|\.(nii|hdr|hv|dcm|ptd)", "".join(row[index : index + 1])) for row in rows
            )
            if has_files or get_close_matches(_key(heading), _MISSPELT, cutoff=0.75):
                problems.append(f"{path}: unknown column {heading!r}; choose from {', '.join(_COLUMNS)}")
            else:
                log.warning("the column %r of the table of scans is not used", heading)
    if repeated := {column for column in columns if column not in (None, "mu", "notes") and columns.count(column) > 1}:
        raise InputError(f"{path}: the column {repeated.pop()!r} appears twice; keep one")
    return columns


def read_scans(path: Path, problems: list[str]) -> list[Scan]:
    """The usable rows. What is wrong with the others is added to `problems`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; set 'scans' in the config to the table of scans")
    header, rows, separator = _rows(path)
    rows = [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("#") and cells != header]
    columns = _columns(header, [cells for _, cells in rows], path, problems)
    commas = separator == ";" or any(re.fullmatch(r"-?\d+,\d+", cell) for _, cells in rows for cell in cells)

    scans: list[Scan] = []
    seen: dict[str, tuple[int, str]] = {}
    for line, cells in rows:
        where, before = f"{path}, line {line}", len(problems)
        if any(cell and (n >= len(header) or not header[n]) and n > 0 for n, cell in enumerate(cells)):
            problems.append(f"{where}: a cell has no column heading; quote any cell that holds the separator")
            continue
        values: dict[str, Any] = {"mu": []}
        for column, cell in zip(columns, cells, strict=False):
            if not cell or column is None or column == "notes" or (cell.lower() in _EMPTY and column != "subject"):
                continue
            try:
                if column == "mu":
                    values["mu"] += [_locate(name.strip(), path) for name in cell.split(";") if name.strip()]
                elif column in _NUMBERS:
                    values[column] = _number(cell, commas)
                else:
                    values[column] = cell  # stays if the file is not found, so that this is the only complaint
                    values[column] = _locate(cell, path) if column in _FILES else cell
            except InputError as error:
                problems.append(f"{where}: {column}: {error}")
        subject, split = values.get("subject", ""), values.get("split", "no split")
        if subject and (earlier := seen.setdefault(subject.lower(), (line, split)))[0] != line:
            both = f", in the splits '{earlier[1]}' and '{split}'" if earlier[1].lower() != split.lower() else ""
            problems.append(
                f"{where}: subject {subject!r} is on line {earlier[0]} too{both}; give each subject one row"
            )
        try:
            scan = Scan.model_validate(values)
        except ValidationError as error:
            problems += [f"{where}: {text}" for text in describe(error, Scan)]
        else:
            scans += [scan] if len(problems) == before else []
    return scans
