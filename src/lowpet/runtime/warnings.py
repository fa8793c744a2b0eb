"""Warnings about a result. They go to the log, and to the result's sidecar, so they hold no path or date."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

log = logging.getLogger("lowpet")

_prefix: ContextVar[str] = ContextVar("prefix", default="")
_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())


def warn(message: str) -> None:
    log.warning("%s", text := _prefix.get() + message)
    for record in _records.get():
        record.append(text)


@contextmanager
def recording(subject: str = "") -> Iterator[list[str]]:
    """Yields a list that gathers the warnings given inside. `subject`, such as 'frame 3', goes in front of each."""
    record: list[str] = []
    with _prefix.set(_prefix.get() + (subject and f"{subject}: ")), _records.set((*_records.get(), record)):
        yield record


def with_warnings(facts: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    """A sidecar's facts with these added to its `Warnings`, each once."""
    return facts | {"Warnings": list(dict.fromkeys([*facts.get("Warnings", []), *warnings]))}
