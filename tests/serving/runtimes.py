"""Running an exported graph on a frame or an array."""

import numpy as np
import onnx
import pandas as pd
import pytest

NO_RUNTIME = "ONNX Runtime has no wheel for this Python"
_TYPES = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.DOUBLE: np.float64}


def as_input(column, declared, null):
    """By what the graph declares alone."""
    if (dtype := _TYPES.get(declared.type.tensor_type.elem_type)) is None:
        return column.astype(object).where(column.notna(), null).to_numpy(object)
    if declared.doc_string:
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        column = column / pd.Timedelta(1, declared.doc_string.split()[1])
    return column.to_numpy(dtype, na_value=np.nan)


def run_onnx(graph, X):
    onnx.checker.check_model(graph, full_check=True)
    null = {entry.key: entry.value for entry in graph.metadata_props}["null_marker"]
    inputs = {"X": X}
    if isinstance(X, pd.DataFrame):
        inputs = {given.name: as_input(X[given.name], given, null) for given in graph.graph.input}
    onnxruntime = pytest.importorskip("onnxruntime", reason=NO_RUNTIME)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options).run(None, inputs)
