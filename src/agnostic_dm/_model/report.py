"""Results that are tables: as text, as HTML in a notebook, and as a data frame."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any, ClassVar, TypeVar

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from .._arrays import is_array, to_numpy

MOST_ROWS_SHOWN = 60


class Report(ABC):
    """Subclasses are dataclasses declared with `repr=False`."""

    _index: ClassVar[Any] = None  # of the pandas frame whose rows these are, if not 0, 1, 2, ...

    @abstractmethod
    def _columns(self) -> dict[str, Any]:
        """Each heading with its values: a 1-D array of any library, or a sequence."""

    def _shown_columns(self) -> dict[str, Any]:
        """As they are printed."""
        return self._columns()

    def _marked_row(self) -> int | None:
        """One that a shortened table must show."""
        return None

    def _shown_rows(self, n_rows: int) -> list[int | None]:
        """None stands for rows that are left out."""
        marked = self._marked_row()
        reach = MOST_ROWS_SHOWN // (2 if marked is None else 4)
        if n_rows <= MOST_ROWS_SHOWN:
            return list(range(n_rows))
        shown = {*range(reach), *range(n_rows - reach, n_rows)}
        if marked is not None:
            shown |= set(range(max(marked - reach + 1, 0), min(marked + reach, n_rows)))
        return [
            item
            for row in sorted(shown)
            for item in [None] * (row > 0 and row - 1 not in shown) + [row]
        ]

    def _notes(self) -> list[str]:
        """Lines that follow the table."""
        return []

    def to_frame(self) -> Any:
        """The table as a data frame, on the host. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            With all the rows, of which a printed table shows at most 60. A result with an entry
            for each row of a pandas frame has that frame's index.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> tree.rules().to_frame()["prediction"].tolist()
        ['a', 'b']
        """
        import pandas as pd

        return pd.DataFrame(_on_host(self._columns()), self._index)

    def _cells(self) -> list[tuple[list[str], bool]]:
        """Each column as text with its heading first, and whether it holds words."""
        columns = []
        for heading, values in _on_host(self._shown_columns()).items():
            rows = self._shown_rows(len(values))
            cells = ["..." if row is None else _text(values[row]) for row in rows]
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


Result = TypeVar("Result", bound=Report)


def with_index_of(X: Any, result: Result) -> Result:
    if is_pandas_dataframe(X):
        counts_rows = X.index.name is None and np.array_equal(X.index, np.arange(len(X)))
        if not counts_rows:
            vars(result)["_index"] = X.index
    return result


def row_labels(result: Report, n_rows: int) -> Any:
    return range(n_rows) if result._index is None else result._index


def _on_host(columns: dict[str, Any]) -> dict[str, Any]:
    return {heading: to_numpy(v) if is_array(v) else list(v) for heading, v in columns.items()}


def _text(value: Any) -> str:
    value = to_numpy(value).item() if is_array(value) else value
    return f"{value:.6g}" if isinstance(value, float) else str(value)
