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
    """Each value's position, or -1. Equal values match, and failing that those of equal `key`."""
    key = key or value_key
    exact = {item: position for position, item in enumerate(known)}
    values = list(values)
    if all(value in exact for value in values):
        return [exact[value] for value in values]
    by_key = {key(item): position for item, position in exact.items()}
    return [exact[value] if value in exact else by_key.get(key(value), -1) for value in values]


def label_positions(classes: Array, labels: Iterable[Any]) -> list[int]:
    """Each label's position among the classes, or -1."""
    known = [_hashable(label) for label in to_numpy(classes)]
    return positions_among(known, map(_hashable, labels))


def _hashable(label: Any) -> Any:
    """NumPy's times are equal across units, but do not hash so. Nor do tensors."""
    if is_time(label):
        return as_category(label)
    is_number = is_array(label) and label.ndim == 0
    return to_numpy(label).item() if is_number else label if isinstance(label, Hashable) else None


def value_key(value: Any) -> Any:
    """Intervals match by their ends, and a time without a zone is taken to be in UTC."""
    if is_interval(value) or isinstance(value, str):
        if interval := _INTERVAL.fullmatch(text := str(value)):
            with suppress(ArithmeticError):
                return interval[1], Decimal(interval[2]), Decimal(interval[3]), interval[4]
        return text.removesuffix("+00:00").removesuffix(" 00:00:00")
    return value


def name_text(name: Any) -> str:
    """A column's name as a model keeps it."""
    if isinstance(name, tuple):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in name))
    return str(name)


def name_positions(names: Sequence[str], sought: Iterable[str]) -> list[int]:
    return positions_among(names, sought, lambda name: _DECORATION.sub(r"\1\2", name))


def look_alike(text: str) -> str:
    """The same for texts that differ in case, accents, spacing or the kind of dash."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    unseen = ("Mn", "Zs", "Cc", "Cf", "Pc")
    kept = "".join(c for c in letters if unicodedata.category(c) not in unseen)
    return re.sub(r"(?<=[^\W\d])[-\u2010-\u2015](?=[^\W\d])", "", kept)


def near_match(text: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `text` may be a slip for."""
    by_look = {look_alike(candidate): candidate for candidate in candidates}
    close = get_close_matches(look_alike(text), by_look, 1, cutoff=0.8)
    return by_look[close[0]] if close else None
