"""Values in SQL, written so that every database reads them alike."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ..._data.matching import positions_among, value_key
from ..._data.values import Category, as_category

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:( \d\d:\d\d:\d\d)(?:\.(\d{3}|\d{6}|\d{9}))?)?(\+00:00)?")
# SQLite rounds a literal twice, so one that lies midway between two doubles may go either way.
_SAFE_ULPS = Fraction(49, 100)


def literal(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, np.timedelta64):  # NumPy counts it among the integers.
        return quoted(str(as_category(value)), "'")
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return double(float(value))
    return quoted(str(value), "'")


def double(value: float) -> str:
    """With an exponent: without one it is a decimal, which DuckDB converts inexactly."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    text = repr(value).removesuffix(".0")
    gap_toward_zero = math.ulp(math.nextafter(value, 0))
    if abs(Fraction(text) - Fraction(value)) > _SAFE_ULPS * Fraction(gap_toward_zero):
        text = f"{value:.18g}"
    return text if "e" in text else f"{text}e0"


def quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Rename it and fit again.")
    return quote + text.replace(quote, 2 * quote) + quote


def are_local_times(categories: Sequence[Category]) -> bool:
    """Whether they are spelt as dates without a zone are. They may also have been text."""
    times = (_TIME.fullmatch(str(category)) for category in categories)
    return all(time and not time[4] for time in times)


def spellings(categories: Sequence[Any]) -> list[list[str]]:
    """For each level that is text, the texts under which a table may hold it."""
    others = [_other_spellings(category) for category in categories]
    flat = list(dict.fromkeys(text for texts in others for text in texts))
    owner = dict(zip(flat, positions_among(categories, flat), strict=True))
    # A text that `predict` takes for another level is no spelling of this one.
    return [
        list(dict.fromkeys([category, *(text for text in texts if owner[text] in (code, -1))]))
        for code, (category, texts) in enumerate(zip(categories, others, strict=True))
    ]


def _other_spellings(category: str) -> list[str]:
    if time := _TIME.fullmatch(category):
        return _time_spellings(*time.groups(""))
    if isinstance(interval := value_key(category), tuple):
        opening, low, high, closing = interval
        as_floats = [repr(float(end)) for end in (low, high)]  # A null makes pandas widen them.
        shortest = [end.removesuffix(".0") for end in as_floats]
        return [f"{opening}{', '.join(ends)}{closing}" for ends in (as_floats, shortest)]
    return []


def _time_spellings(day: str, clock: str, fraction: str, zone: str) -> list[str]:
    """Writers differ in how many digits they give to the fraction of a second."""
    digits = fraction.rstrip("0")
    # A database reads a zoned time as a time, and only SQLite compares the text that pandas wrote.
    widths = (0, 6) if zone else (0, len(digits), 3, 6, 9)
    fractions = [digits.ljust(width, "0") for width in widths if width >= len(digits)]
    return [f"{day}{clock or ' 00:00:00'}{'.' * bool(part)}{part}{zone}" for part in fractions]
