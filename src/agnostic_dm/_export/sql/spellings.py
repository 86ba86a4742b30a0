"""The texts under which a table may hold a level that is a time or an interval."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._data.matching import positions_among, value_key
from ..._data.values import DATES, DURATIONS, NANOSECONDS, ZONED_DATES, Category

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:( \d\d:\d\d:\d\d)(?:\.(\d{3}|\d{6}|\d{9}))?)?(\+00:00)?")
_DURATION = re.compile(r"-?\d+ (days?|s|ms|us|ns)")


def spellings(categories: Sequence[Any]) -> list[list[str]]:
    """List, for each level that is text, the texts under which a table may hold it."""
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
    """Spell a time with each number of digits that writers give to the fraction of a second."""
    digits = fraction.rstrip("0")
    # A database reads a zoned time as a time, and only SQLite compares the text that pandas wrote.
    widths = (0, 6) if zone else (*range(7), len(digits), 9)
    fractions = [digits.ljust(width, "0") for width in widths if width >= len(digits)]
    return [f"{day}{clock or ' 00:00:00'}{'.' * bool(part)}{part}{zone}" for part in fractions]


def kind_of_times(categories: Sequence[Category]) -> str | None:
    """Return the kind of time that all the levels spell, if any. They may have been plain text."""
    if all(_DURATION.fullmatch(str(category)) for category in categories):
        return DURATIONS
    times = (_TIME.fullmatch(str(category)) for category in categories)
    kinds = {time and (ZONED_DATES if time[4] else DATES) for time in times}
    return kinds.pop() if len(kinds) == 1 else None


def nanoseconds_since_1970(category: str) -> int:
    """Read a level that is spelt as a date."""
    seconds_text, _, fraction = category.removesuffix("+00:00").partition(".")
    seconds = int(np.datetime64(seconds_text, "s").astype(np.int64))
    return seconds * NANOSECONDS["s"] + int(fraction.ljust(9, "0"))
