"""The table of measured scans, as spreadsheets and editors save it."""

import csv
import io
import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from lowpet.errors import InputError, describe
from lowpet.study.config import NAME
from lowpet.study.quantities import parse_frames

Split = Literal["train", "validation", "test"]

_COLUMNS = {
    "subject": ("subject", "subjectid", "participantid"),
    "listmode": ("listmode",),
    "norm": ("norm",),
    "mu": ("mu", "mumap", "mumaps"),
    "mr": ("mr", "mri", "t1"),
    "split": ("split",),
    "start_s": ("starts", "start"),
    "stop_s": ("stops", "stop"),
    "frames": ("frames",),
    "weight_kg": ("weightkg",),
    "notes": ("notes", "note", "comment", "comments"),
}
_COLUMN_OF = {spelling: column for column, spellings in _COLUMNS.items() for spelling in spellings}
_EMPTY = ("", "-", "n/a", "na", "none", "null", "nan", "#n/a")
_SPLITS = {"training": "train", "val": "validation", "valid": "validation", "validate": "validation", "testing": "test"}


class Scan(BaseModel):
    """One row. A scan without a split is reconstructed and denoised, but not sampled, scored or learned from."""

    model_config = ConfigDict(allow_inf_nan=False)

    subject: str
    listmode: str
    norm: str | None = None
    mu: list[str] = []
    mr: str | None = None
    split: Split | None = None
    start_s: float | None = Field(None, ge=0)
    stop_s: float | None = Field(None, gt=0)
    frames: list[tuple[float, float]] = []
    weight_kg: float | None = Field(None, gt=0, le=700)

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

    @field_validator("start_s", "stop_s", "weight_kg", mode="before")
    @classmethod
    def _decimal_comma(cls, text: object) -> object:
        if isinstance(text, str) and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise ValueError(
                f"the comma in {text!r} could mark thousands or decimals; write it with a point or without"
            )
        return text.replace(",", ".") if isinstance(text, str) else text

    @field_validator("frames", mode="before")
    @classmethod
    def _frame_list(cls, text: object) -> object:
        return parse_frames(text) if isinstance(text, str) else text


def _key(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _rows(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header's cells, and the numbered rows below it. The header is the first row that names both key columns."""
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
            if {"subject", "listmode"} <= {_COLUMN_OF.get(_key(cell)) for cell in cells}:
                return cells, rows[index + 1 :]
    raise InputError(
        f"{path}: no row names the columns 'subject' and 'listmode'; separate them by tabs, commas or semicolons"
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


def read_scans(path: Path, problems: list[str]) -> list[Scan]:
    """The usable rows. What is wrong with the others is added to `problems`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; set 'scans' in the config to the table of scans")
    header, rows = _rows(path)
    columns = [_COLUMN_OF.get(_key(cell)) for cell in header]
    for cell, column in zip(header, columns, strict=True):
        if cell and column is None:
            problems.append(f"{path}: unknown column {cell!r}; choose from {', '.join(_COLUMNS)}")
    if repeated := {column for column in columns if column not in (None, "mu", "notes") and columns.count(column) > 1}:
        raise InputError(f"{path}: the column {repeated.pop()!r} appears twice; keep one")

    scans: list[Scan] = []
    seen: dict[str, tuple[int, str]] = {}
    for line, cells in rows:
        if not any(cells) or cells[0].startswith("#") or cells == header:
            continue
        where, before = f"{path}, line {line}", len(problems)
        if any(cell and (n >= len(header) or not header[n]) and n > 0 for n, cell in enumerate(cells)):
            problems.append(f"{where}: a cell has no column heading; quote any cell that holds the separator")
            continue
        values: dict[str, object] = {"mu": (maps := [])}
        for column, cell in zip(columns, cells, strict=False):
            if column in (None, "notes") or (cell.lower() in _EMPTY and not (column == "subject" and cell)):
                continue
            try:
                if column == "mu":
                    maps += [_locate(name.strip(), path) for name in cell.split(";") if name.strip()]
                else:
                    values[str(column)] = cell
                    values[str(column)] = _locate(cell, path) if column in ("listmode", "norm", "mr") else cell
            except InputError as error:
                problems.append(f"{where}: {column}: {error}")
        subject, split = str(values.get("subject", "")), str(values.get("split", "no split"))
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
