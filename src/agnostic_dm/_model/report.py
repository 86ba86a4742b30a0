"""Results that are tables: as text, as HTML in a notebook, and as a data frame."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any

from .._arrays import is_array, to_numpy

MOST_ROWS_SHOWN = 60


class Report(ABC):
    """Subclasses are dataclasses declared with `repr=False`."""

    @abstractmethod
    def _columns(self) -> dict[str, Any]:
        """Each heading with its values: a 1-D array of any library, or a sequence."""

    def _shown_columns(self) -> dict[str, Any]:
        """As they are printed."""
        return self._columns()

    def _notes(self) -> list[str]:
        """Lines that follow the table."""
        return []

    def to_frame(self) -> Any:
        """The table as a data frame, on the host. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            With all the rows, of which a printed table shows at most 60.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> tree.rules().to_frame()["prediction"].tolist()
        ['a', 'b']
        """
        import pandas as pd

        return pd.DataFrame(_on_host(self._columns()))

    def _cells(self) -> list[tuple[list[str], bool]]:
        """Each column as text with its heading first, and whether it holds words."""
        columns = []
        for heading, values in _on_host(self._shown_columns()).items():
            half = MOST_ROWS_SHOWN // 2
            if len(values) > MOST_ROWS_SHOWN:
                cells = [*map(_text, values[:half]), "...", *map(_text, values[-half:])]
            else:
                cells = list(map(_text, values))
            columns.append(([heading, *cells], len(values) > 0 and isinstance(values[0], str)))
        return columns

    def __repr__(self) -> str:
        columns = []
        for cells, is_words in self._cells():
            width = max(map(len, cells))
            columns.append([cell.ljust(width) if is_words else cell.rjust(width) for cell in cells])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        notes = self._notes()
        return "\n".join([*lines, "", *notes] if notes else lines)

    def _repr_html_(self) -> str:
        columns = []
        for (heading, *cells), is_words in self._cells():
            style = f'style="text-align: {"left" if is_words else "right"}"'
            body = [f"<td {style}>{escape(cell)}</td>" for cell in cells]
            columns.append([f"<th {style}>{escape(heading)}</th>", *body])
        head, *rows = (f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        notes = "".join(f"<div>{escape(note)}</div>" for note in self._notes())
        return f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>{notes}"


def _on_host(columns: dict[str, Any]) -> dict[str, Any]:
    return {heading: to_numpy(v) if is_array(v) else list(v) for heading, v in columns.items()}


def _text(value: Any) -> str:
    value = to_numpy(value).item() if is_array(value) else value
    return f"{value:.6g}" if isinstance(value, float) else str(value)
