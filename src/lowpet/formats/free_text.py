"""Text from other programs' headers, without the names, numbers and dates that could identify someone."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Set
from typing import Any

REMOVED = "[removed]"

_PERSON_KEY = re.compile(
    r"patient(?!_?(position|weight|height|size|sex|age|orient))|(subject|participant)_?(name|id)|physician"
    r"|operator|accession|study_?id|station|serial_?num|birth",
    re.IGNORECASE,
)
_PLACE_OR_DATE_KEY = re.compile(r"Institution|Date|UID")

# Words of the trade, which may be written with capitals without being taken for a name.
_KNOWN_WORDS = """
a and at based by for from in no none not of on or per the to using with without unknown
siemens healthineers healthcare philips general electric medical systems system solutions united imaging canon toshiba
neusoft mediso bruker shimadzu hitachi hamamatsu mindray minfound molecubes milabs sedecal raycan positrigo oncovision
sofie inviscan trifoil concorde microsystems cubresa synchropet
biograph vision quadra edge horizon flow trinion true truex truev point hirez sensation somaris emotion ecat exact
accel hrrt high resolution research tomograph discovery signa advance omni legend optima gemini ingenuity vereos
allegro big bore astonish explorer neuro panorama cartesion prime celesteion aquiduo inveon focus micro nano scan
albira cube scanner model digital ready elite plus pet petct petmr ct mr ac mri mmr mct
osem mlem mapem psf tof fbp fore ramla drama bsrem blob list mode listmode sinogram histogram static dynamic gated
whole body brain head ordered subset subsets expectation maximization maximisation ordinary poisson maximum likelihood
filtered back projection backprojection reprojection iterative iteration iterations reconstruction recon bayesian
penalized penalised regularized regularised clear qclear qcfx qchd vpfx vpfxs vphd vphds vue sharp hyper spread
function time flight molar motion relaxation lambda beta lower upper threshold zoom matrix size width cutoff order
gauss gaussian hann hanning hamming ramp shepp logan butterworth parzen metz filter post pass all allpass standard
smooth smoothing axial transaxial light heavy fwhm kernel xyz boxcar median
attenuation correction corrected measured calculated segmented segmentation transmission emission map umap mumap dixon
ute zte mrac ctac mlaa atlas pseudo resolute deep learning bone low dose derived source rod uniform chang scatter
start admin bolus infusion injection intravenous oral inhalation constant continuous single daily before after
fdg fdopa dopa psma fapi dota dotatate dotatoc dotanoc fmiso dasb cimbi pib ucb way water fluoride sodium chloride
hydrochloride acid carbon nitrogen oxygen fluorine copper gallium germanium rubidium zirconium iodine
fluorodeoxyglucose glucose pittsburgh compound saline placebo isoflurane sevoflurane propofol ketamine
chest thorax abdomen pelvis heart neck lung liver prostate wholebody phantom version extremity skull spine breast
kidney bladder colon pancreas thyroid limb leg arm knee hip torso headneck chestabdomen abdomenpelvis chestabdpelvis
lbmjames lbmjanma suv suvr suvbw suvlbm suvbsa bq kbq mbq gbq mci uci nci
"""
_KNOWN = frozenset(_KNOWN_WORDS.split())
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
_LONG_NUMBER = re.compile(r"(?<![\d.])\d{5}|\d{3}-\d{2,3}-\d{4}")
_WORD = re.compile(r"[^\W\d_]+")
_TOKEN = re.compile(r"[^\W\d_]+|\d+")


def identifies(key: str) -> bool:
    """Whether a field of this name tells who was scanned, where or on which day."""
    return bool(_PERSON_KEY.search(key) or _PLACE_OR_DATE_KEY.search(key))


def identifying_words(fields: Mapping[str, Any]) -> set[str]:
    """The words and numbers in the fields that name people or number their records."""
    values = " ".join(str(value) for key, value in fields.items() if _PERSON_KEY.search(key))
    return {token for token in _TOKEN.findall(values.lower()) if len(token) > 2} - _KNOWN


def _may_be_a_name(word: str) -> bool:
    if word.lower() in _KNOWN or word.islower() or (word.isascii() and len(word) <= 2 + word.isupper()):
        return False
    pieces = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", word)  # of a word like microPET
    return not word.isascii() or len(pieces) == 1 or any(map(_may_be_a_name, pieces))


def _only_known(words: Iterable[str]) -> str:
    kept: list[str] = []
    for word in words:
        shown = word if word.lower() in _KNOWN and len(word) > 1 else REMOVED
        if shown != REMOVED or kept[-1:] != [REMOVED]:
            kept.append(shown)
    return " ".join(kept)


def anonymous(text: str, secrets: Set[str] = frozenset(), *, compound: bool = False) -> str:
    """The text itself or, if anything in it could identify someone, only its words of the trade.

    That is a date, a path, a long number, one of `secrets` (from `identifying_words`), or an unknown word with a
    capital. Tracers and drugs have names and numbers that no list holds, so with `compound` the first word is free.
    """
    plain = unicodedata.normalize("NFKC", text).replace("\N{GREEK SMALL LETTER MU}", "u")
    rest = uncited = _CITATION.sub(" ", plain)
    if compound:
        rest = re.sub(r"^\d+$|\S*[^\W\d_]{2}\S*( \d+\b)?", " ", re.sub(r"\[\w{,6}\]", " ", rest), count=1)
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
