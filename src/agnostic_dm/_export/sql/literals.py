"""Numbers, text and names as SQL tokens. Whatever a text holds, it cannot end its token early."""

import math
import re
from fractions import Fraction

# SQLite rounds a literal twice, so one that lies midway between two doubles may go either way.
_SAFE_ULPS = Fraction(49, 100)
# Printable ASCII without the backslash, the quote and the $ of Spark's variables. No setting of a
# server or of a connection changes how such a text is read.
_HARMLESS = re.compile(r"[ -#%&(-\[\]-~]*")


def double(value: float) -> str:
    """Write a finite number with an exponent. DuckDB would convert a plain decimal inexactly."""
    text = repr(value).removesuffix(".0")
    gap_toward_zero = math.ulp(math.nextafter(value, 0))
    if abs(Fraction(text) - Fraction(value)) > _SAFE_ULPS * Fraction(gap_toward_zero):
        text = f"{value:.18g}"
    return text if "e" in text else f"{text}e0"


def quoted(text: str, quote: str = "'") -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Rename it and fit again.")
    return quote + text.replace(quote, 2 * quote) + quote


def postgres_text(text: str) -> str:
    """An E string reads backslashes alike under either `standard_conforming_strings`."""
    return "E" + quoted(text.replace("\\", "\\\\")) if "\\" in text else quoted(text)


def mysql_text(text: str) -> str:
    return f"_utf8mb4'{text}'" if _HARMLESS.fullmatch(text) else f"_utf8mb4 {_as_bytes(text)}"


def spark_text(text: str) -> str:
    return f"'{text}'" if _HARMLESS.fullmatch(text) else f"CAST({_as_bytes(text)} AS STRING)"


def _as_bytes(text: str) -> str:
    return f"X'{text.encode().hex()}'"
