"""Warnings about a table that is probably not what its owner thinks.

In `fit`, text may really be numbers, dates or identifiers. At prediction, levels may be misspelt or
coded in another way.
"""

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from .._runtime.callers import caller_stacklevel
from .matching import look_alike
from .values import DATE_TEXT, NUMBER_TEXT, Category, Labels, odd_text

# Text with this many categories, of which most occur once, is taken for an identifier.
_IDENTIFIER_CATEGORIES, _IDENTIFIER_SHARE = 20, 0.9
# Fewer distinct integers than this may well be codes.
_MEASUREMENT_VALUES = 10
# Fewer rows than this may all be new by chance.
_LEAST_UNSEEN_ROWS = 5
_PLACEHOLDERS = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "none", "null", "missing"}
_IF_MEANT = "If they are meant as levels, give the column a categorical dtype."


def check_training_text(name: str, labels: Labels, counts: np.ndarray) -> None:
    """Warn, at most once, if text that is about to become a nominal column looks unsuitable."""
    texts = [c for c in compress(labels.categories, counts > 0) if isinstance(c, str)]
    is_identifier = (
        len(texts) >= _IDENTIFIER_CATEGORIES and len(texts) > _IDENTIFIER_SHARE * counts.sum()
    )
    if labels.is_plain and (message := _about_dates(texts) or _about_numbers(texts, is_identifier)):
        _warn(f"Column {name!r} is read as levels, but {message} {_IF_MEANT}")
    elif is_identifier:
        _warn(
            f"Column {name!r} looks like an identifier: {len(texts)} different texts in "
            f"{counts.sum()} rows. A model learns such a column by heart. Drop it, or name it in "
            "categorical_features if it is meant as an input."
        )


def _about_dates(texts: list[str]) -> str | None:
    dates = list(filter(DATE_TEXT.fullmatch, texts))
    if len(dates) < 2 or 2 * len(dates) <= len(texts):
        return None
    return (
        f"holds dates as text, such as {dates[0]!r}. Convert it with pandas.to_datetime or Polars' "
        "str.to_datetime."
    )


def _about_numbers(texts: list[str], is_identifier: bool) -> str | None:
    numbers = list(filter(NUMBER_TEXT.fullmatch, texts))
    others = [text for text in texts if not NUMBER_TEXT.fullmatch(text)]
    are_gaps = all(text.strip().lower() in _PLACEHOLDERS for text in others)
    if len(numbers) < 2 or (len(numbers) <= len(others) and not are_gaps):
        return None
    are_integers = all(text.strip().isdigit() for text in numbers)
    has_codes = any(re.match(r"\s*0\d+\s*$", text) for text in numbers)  # as in postcodes
    is_few = len(numbers) < _MEASUREMENT_VALUES and not (others and are_gaps)
    if has_codes or (are_integers and (is_few or (is_identifier and not others))):
        return None
    if others:
        return (
            f"holds numbers, and text such as {others[0]!r}. Make those cells null, and convert it."
        )
    return f"holds numbers as text, such as {odd_text(numbers)!r}. Convert it to numbers."


def check_unseen(
    name: str, known: Sequence[Category], unseen: dict[Category, int], n_rows: int
) -> None:
    """Warn if unknown categories resemble known ones, or fill most of the `n_rows` rows.

    `unseen` counts the rows of each category that the model does not know.
    """
    looks = {look_alike(category): category for category in known if isinstance(category, str)}
    alike = [c for c in unseen if isinstance(c, str) and look_alike(c) in looks]
    if alike:
        example = max(alike, key=unseen.__getitem__)
        similar = looks[look_alike(str(example))]
        composed = {unicodedata.normalize("NFC", str(text)) for text in (example, similar)}
        show = ascii if len(composed) == 1 else repr  # The two would print alike.
        count = sum(unseen[category] for category in alike)
        _warn(
            f"{name} has levels that the model has not met in {count} of {n_rows} rows, such as "
            f"{show(example)}, which resembles the known level {show(similar)}. "
            "Spell them as in fit."
        )
    elif known:
        check_mostly_unseen(
            name, known, sum(unseen.values()), n_rows, lambda: max(unseen, key=unseen.__getitem__)
        )


def check_mostly_unseen(
    name: str, known: Sequence[Category], count: int, n_rows: int, example: Callable[[], Any]
) -> None:
    """Warn if the `count` rows with unknown categories are most of the `n_rows` rows."""
    if count >= _LEAST_UNSEEN_ROWS and 2 * count > n_rows:
        _warn(
            f"{name} has levels that the model has not met in {count} of {n_rows} rows, such as "
            f"{example()!r}; a known one is {known[0]!r}. Check that it is coded as in fit."
        )


def resembled(category: Category, known: Sequence[Category]) -> str | None:
    """Return the known category that differs from `category` only in case, accents or spacing."""
    if not isinstance(category, str):
        return None
    look = look_alike(category)
    return next((other for other in map(str, known) if look_alike(other) == look), None)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=caller_stacklevel())
