"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, get_args

lazy from pydantic import BaseModel, ValidationError


class InputError(ValueError):
    """Bad input. The message names the file or key, the value found and the fix."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the file or key in front of any InputError raised inside, for code that does not know its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def describe(error: ValidationError, model: type[BaseModel]) -> list[str]:
    """One line for each of pydantic's complaints: the key, the value found and the fix."""
    lines = []
    for problem in error.errors():
        path = [str(part) for part in problem["loc"]]
        if problem["type"] == "extra_forbidden":
            section: Any = model
            for key in path[:-1]:
                section = section.model_fields[key].annotation
                section = (*get_args(section), section)[0]  # of an optional one
            known = list(section.model_fields)
            close = get_close_matches(path[-1].lower(), known, 1)
            text = "unknown key; " + (f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}")
        elif problem["type"] == "value_error":
            text = str(problem["ctx"]["error"])
        elif problem["type"] == "missing":
            text = "is missing"
        else:
            text = f"found {problem['input']!r}, but {problem['msg'][0].lower()}{problem['msg'][1:]}"
        lines.append(f"{'.'.join(path)}: {text}" if path else text)
    return lines
