"""Finding a category, a label or a column's name by its value, however it is spelt."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import numpy as np

from .._arrays import Array, is_array, to_numpy
from .values import as_category, is_interval, is_time

_NUMBER = r"-?(?:inf|[\d.]+(?:e[-+]?\d+)?)"
_INTERVAL = re.compile(rf"([(\[])({_NUMBER}), ({_NUMBER})([)\]])")
# In the text of a name: what NumPy adds to a number, and a fraction or a time of day of zero.
_DECORATION = re.compile(
    r"np\.\w+\(([^()]*)\)|np\.(True|False)_|(?<=\d)(?:\.0| 00:00:00)(?=[,)]|$)"
)


def positions_among(known: Sequence[Any], values: Iterable[Any], key: Any = None) -> list[int]:
    """Return each value's position in `known`, or -1. Failing equality, equal `key`s match."""
    key = key or value_key
    exact = {item: position for position, item in enumerate(known)}
    values = list(values)
    if all(value in exact for value in values):
        return [exact[value] for value in values]
    by_key = {key(item): position for item, position in exact.items()}
    return [exact[value] if value in exact else by_key.get(key(value), -1) for value in values]


def label_positions(classes: Array, labels: Iterable[Any]) -> list[int]:
    """Return each label's position among the classes, or -1."""
    known = [_hashable(label) for label in to_numpy(classes)]
    return positions_among(known, map(_hashable, labels))


def _hashable(label: Any) -> Any:
    """Return a label that hashes by value, which NumPy's times and tensors do not."""
    if is_time(label):
        return as_category(label)
    is_number = is_array(label) and label.ndim == 0
    return to_numpy(label).item() if is_number else label if isinstance(label, Hashable) else None


def value_key(value: Any) -> Any:
    """Return a key under which intervals match by their ends, and times without a zone as UTC."""
    if is_interval(value) or isinstance(value, str):
        if interval := _INTERVAL.fullmatch(text := str(value)):
            with suppress(ArithmeticError):
                return interval[1], Decimal(interval[2]), Decimal(interval[3]), interval[4]
        return text.removesuffix("+00:00").removesuffix(" 00:00:00")
    return value


def name_text(name: Any) -> str:
    """Return a column's name as the text that a model keeps."""
    if isinstance(name, tuple):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in name))
    return str(name)


def name_positions(names: Sequence[str], sought: Iterable[str]) -> list[int]:
    return positions_among(names, sought, lambda name: _DECORATION.sub(r"\1\2", name))


def look_alike(text: str) -> str:
    """Return a key that ignores case, accents, spacing and dashes between letters."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    ignored = ("Mn", "Zs", "Cc", "Cf", "Pc")  # accents, spaces, invisible characters, underscores
    kept = "".join(c for c in letters if unicodedata.category(c) not in ignored)
    return re.sub(r"(?<=[^\W\d])[-\u2010-\u2015](?=[^\W\d])", "", kept)


def near_match(text: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that `text` may be a misspelling of, if any."""
    by_look = {look_alike(candidate): candidate for candidate in candidates}
    close = get_close_matches(look_alike(text), by_look, 1, cutoff=0.8)
    return by_look[close[0]] if close else None
