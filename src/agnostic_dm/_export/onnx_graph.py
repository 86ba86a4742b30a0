"""An ONNX graph under construction, which starts with the encoding of a model's columns."""

from typing import Any

import numpy as np

from .._data.schema import QUANTITATIVE, Column, Schema
from .._data.values import DURATIONS
from .sql.spellings import spellings

try:
    from onnx import ModelProto, helper, numpy_helper
except ImportError as error:
    raise ImportError('to_onnx needs onnx: pip install "agnostic-dm[onnx]".') from error


_ML = "ai.onnx.ml"
_OPERATOR_SETS = {"": 18, _ML: 4}
_FROM_ML = ("LabelEncoder", "TreeEnsembleRegressor")
_IR_VERSION = 9
_ROWS = "rows"  # the name of the dynamic first axis


class Graph:
    """A builder of an ONNX graph. Calling it, as in `graph("Add", x, 1.0)`, adds one node.

    An argument that is a string names an earlier value. Any other argument becomes a constant.
    """

    def __init__(self, schema: Schema) -> None:
        if schema.named and "" in schema.names:
            raise ValueError(
                "An ONNX input needs a name, and a column has none. Name it and refit."
            )
        self.schema = schema
        self.used_names = set(schema.names if schema.named else ["X"])
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.is_float32 = all(column.is_float32 for column in schema.columns)
        levels = {level for column in schema.columns for level in column.categories}
        self.null = "<null>"  # ONNX has no null text, so a text that is no level stands for it.
        while self.null in levels:
            self.null = f"<{self.null}>"

    def __call__(
        self, operator: str, *arguments: Any, n_results: int = 1, **attributes: Any
    ) -> str:
        """Add a node, and return the name of its first result."""
        inputs = [a if isinstance(a, str) else self.constant(a) for a in arguments]
        results = [self._unused_name(f"{operator}_{len(self.nodes)}") for _ in range(n_results)]
        domain = _ML if operator in _FROM_ML else ""
        self.nodes.append(helper.make_node(operator, inputs, results, domain=domain, **attributes))
        return results[0]

    def _unused_name(self, name: str) -> str:
        while name in self.used_names:
            name += "_"
        self.used_names.add(name)
        return name

    def constant(self, values: Any) -> str:
        self.constants.append(
            tensor(values, name := self._unused_name(f"constant_{len(self.constants)}"))
        )
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=_tensor_type(dtype))

    def add_output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name := self._unused_name(name)]))
        self.outputs.append(
            helper.make_tensor_value_info(name, _tensor_type(dtype), [_ROWS, *shape])
        )

    def finish(self, title: str) -> ModelProto:
        graph = helper.make_graph(self.nodes, title, self.inputs, self.outputs, self.constants)
        sets = [helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()]
        model = helper.make_model(
            graph, opset_imports=sets, ir_version=_IR_VERSION, producer_name="agnostic_dm"
        )
        helper.set_model_props(model, {"null_marker": self.null})
        return model

    def read_rows(self) -> str:
        """Add the inputs, and return them as (rows, features) in float64, encoded by the schema."""
        columns = self.schema.columns
        if self.schema.named:
            values = list(map(self._read_column, columns))
        else:
            table = self._add_input(
                "X", np.float32 if self.is_float32 else np.float64, [len(columns)], ""
            )
            if all(column.kind == QUANTITATIVE for column in columns):
                return table
            values = [self("Gather", table, index, axis=1) for index in range(len(columns))]
        encoded = (self._encode(*pair) for pair in zip(columns, values, strict=True))
        return self("Concat", *(self("Unsqueeze", column, [1]) for column in encoded), axis=1)

    def _add_input(self, name: str, dtype: Any, shape: list[int], note: str) -> str:
        self.inputs.append(
            helper.make_tensor_value_info(name, _tensor_type(dtype), [_ROWS, *shape], note)
        )
        return self.cast(name, np.float64) if dtype == np.float32 else name

    def _read_column(self, column: Column) -> str:
        if column.kind != QUANTITATIVE and not column.takes_numbers:
            return self._add_input(column.name, object, [], f"text; null is {self.null}")
        note = f"unit: {column.unit}" + " since 1970-01-01" * (column.time != DURATIONS)
        dtype = np.float32 if column.is_float32 else np.float64
        return self._add_input(column.name, dtype, [], note if column.time else "")

    def _encode(self, column: Column, values: str) -> str:
        """Add the nodes that turn one column into numbers, with NaN for an unknown level."""
        if column.kind == QUANTITATIVE:
            return self("Floor", values) if column.time and self.schema.whole_units else values
        if not column.categories:
            return self("Mul", values, np.nan)
        if column.takes_numbers:
            keys = column.levels_as_floats(np.float32 if column.is_float32 else np.float64)
            codes = np.arange(len(keys))
        else:
            texts = spellings(column.categories)
            keys = np.array([text for own in texts for text in own], object)
            codes = np.repeat(np.arange(len(texts)), list(map(len, texts)))
        lookup = {"keys_tensor": keys, "values_tensor": codes * 1.0, "default_tensor": [np.nan]}
        return self("LabelEncoder", values, **{key: tensor(part) for key, part in lookup.items()})


def _tensor_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def tensor(values: Any, name: str | None = None) -> Any:
    return numpy_helper.from_array(np.asarray(values), name)
