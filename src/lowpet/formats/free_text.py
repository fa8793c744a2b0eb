"""Text from other programs' headers, without the names, numbers and dates that could identify someone."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Set
from typing import Any

from lowpet.formats.pet_words import WORDS

REMOVED = "[removed]"

_PERSON_KEY = re.compile(
    r"patient(?!_?(position|weight|height|size|sex|age|orient))|(subject|participant)_?(name|id)|physician"
    r"|operator|accession|study_?id|station|serial_?num|birth",
    re.IGNORECASE,
)
_PLACE_OR_DATE_KEY = re.compile(r"Institution|Date|UID")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
_TELLING = re.compile(
    "|".join(
        [
            r"(?<!\d)(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d",  # dates
            r"(?<!\d)(19|20)\d\d([-/.:_ ]\d\d?){2}",
            r"(?<!\d)(\d\d?[-/.:_ ]){2}(19|20)\d\d",
            r"(?<!\d)(19|20)\d\d[-/](0[1-9]|1[0-2])(?!\d)|(?<!\d)\d\d?/(19|20)\d\d(?!\d)",
            r"(?<!\d)(\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d|\d\d\.\d\d\.\d\d)(?![\d.])",
            rf"\d(st|nd|rd|th)?[-. ]*{_MONTH}|(?<![a-z]){_MONTH}[-., ]*\d",
            r"\d+(\.\d+){5}",  # a UID
            r"\w@\w+\.[a-z]|[a-z]{2}\^[a-z]",  # an address, or a name as DICOM writes it
            r"(^|\s)(~?/\w+/|[a-z]:[\\/]|\\\\)",  # a path
            r"(?<![a-z])(patient|subject|sub|mrn|dob|born|dr|mrs|accession|operator)(?![a-z])",
        ]
    ),
    re.IGNORECASE,
)
_CITATION = re.compile(r"\b[^\W\d_]+ et al\b|(https?://(dx\.)?doi\.org/|doi: ?)?\b10\.\d{4,5}/\S+", re.IGNORECASE)
_LABEL = re.compile(r"\[\w{,6}\]|^(\d{1,3}[A-Z][a-z]?|[A-Z][a-z]?-?\d{1,3}) ")  # a tracer's nuclide
_LONG_NUMBER = re.compile(r"(?<![\d.])\d{5}|\d{3}-\d{2,3}-\d{4}")
_NEVER_A_NAME = re.compile(r"[a-z]{2,9}(ations?|[cp]tions?|ated|ected|i[sz]ed|ative|ically|graphy)")
_WORD = re.compile(r"[^\W\d_]+")
_TOKEN = re.compile(r"[^\W\d_]+|\d+")


def identifies(key: str) -> bool:
    """Whether a field of this name tells who was scanned, where or on which day."""
    return bool(_PERSON_KEY.search(key) or _PLACE_OR_DATE_KEY.search(key))


def identifying_words(fields: Mapping[str, Any]) -> set[str]:
    """The words and numbers in the fields that name people or number their records."""
    values = " ".join(str(value) for key, value in fields.items() if _PERSON_KEY.search(key))
    return {token for token in _TOKEN.findall(values.lower()) if len(token) > 2} - WORDS


def _is_known(word: str) -> bool:
    word = word.lower()
    return word in WORDS or word.removesuffix("s") in WORDS or bool(_NEVER_A_NAME.fullmatch(word))


def _may_be_a_name(word: str) -> bool:
    if _is_known(word) or (word.isascii() and len(word) <= 2 + word.isupper()):
        return False
    pieces = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", word)  # of a word like microPET
    return not word.isascii() or len(pieces) == 1 or any(map(_may_be_a_name, pieces))


def _only_known(words: Iterable[str]) -> str:
    kept: list[str] = []
    for word in words:
        shown = word if _is_known(word) and len(word) > 1 else REMOVED
        if shown != REMOVED or kept[-1:] != [REMOVED]:
            kept.append(shown)
    return " ".join(kept)


def anonymous(text: str, secrets: Set[str] = frozenset(), *, compound: bool = False) -> str:
    """The text itself or, if anything in it could identify someone, only its words of the trade.

    That is a date, a path, a long number, one of `secrets` (from `identifying_words`), or an unknown word that is no
    abbreviation. No list holds all tracers' and drugs' names and numbers, so with `compound` the first word is free.
    """
    plain = unicodedata.normalize("NFKC", text).replace("\N{GREEK SMALL LETTER MU}", "u")
    rest = uncited = _CITATION.sub(" ", plain)
    if compound:
        rest = re.sub(r"^\d+$|\S*[^\W\d_]{2}\S*( \d+\b)?", " ", _LABEL.sub(" ", rest), count=1)
    lowered = plain.lower()
    if (
        _TELLING.search(uncited)
        or _LONG_NUMBER.search(rest)
        or any(map(_may_be_a_name, _WORD.findall(rest)))
        or not secrets.isdisjoint(_TOKEN.findall(lowered))
        or any(secret in lowered for secret in secrets if len(secret) > 4)
    ):
        return _only_known(_TOKEN.findall(plain))
    return text
