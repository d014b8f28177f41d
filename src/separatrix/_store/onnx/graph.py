"""Tensors that record NumPy's operations as ONNX nodes, so that a model is written as its formula."""

import itertools
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper
from sklearn.base import BaseEstimator

OPSET = 20  # The first with RegexFullMatch.
MOST_BYTES = 2**31 - 2**24  # Protocol Buffers hold less than 2 GB.
ROWS = "rows"

Shape = Sequence[int | str | None]

_OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.matmul: "MatMul",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.minimum: "Min",
    np.maximum: "Max",
    np.fmax: "Max",
    np.exp: "Exp",
    np.log: "Log",
    np.sqrt: "Sqrt",
    np.tanh: "Tanh",
    np.isnan: "IsNaN",
    np.equal: "Equal",
    np.less: "Less",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And",
}


class Graph:
    """The nodes so far. A graph inside another takes its names from the outer one."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._names: set[str] = outer._names if outer else {""}
        self._bytes = 0

    def input(self, name: str, dtype: DTypeLike, shape: Shape | None, meaning: str = "") -> "Tensor":
        """Declare every input first, so that each gets the name it asks for."""
        tensor = Tensor(self, self._claim(name))
        self.inputs.append(helper.make_tensor_value_info(tensor.name, _element_type(dtype), shape, meaning))
        return tensor

    def output(self, name: str, tensor: "Tensor", dtype: DTypeLike, shape: Shape | None) -> None:
        name = self._claim(name)
        self.nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))

    def tensor(self, value: Any) -> "Tensor":
        """A Python number is a float64. An array keeps its type."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, np.float64 if type(value) is int else None)
        self._bytes += array.nbytes
        if self._bytes > MOST_BYTES:
            raise ValueError("The model cannot be exported: it needs more than the 2 GB that an ONNX file holds.")
        self.constants.append(numpy_helper.from_array(array, self._fresh("constant")))
        return Tensor(self, self.constants[-1].name)

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        names = [self.tensor(value).name for value in inputs]
        result = Tensor(self, self._fresh(operator))
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def fold(self, step: Callable[..., "Tensor"], start: "Tensor", *sequences: Any) -> "Tensor":
        """`start = step(start, *items)`, along the first axis of the sequences."""
        body = Graph(self)
        arguments = [body.input("item" + self._fresh(""), float, None) for _ in range(1 + len(sequences))]
        body.output("state" + self._fresh(""), step(*arguments), float, None)
        return self.apply("Scan", start, *sequences, body=body._proto("step"), num_scan_inputs=len(sequences))

    def finish(self, name: str, metadata: dict[str, str]) -> onnx.ModelProto:
        model = helper.make_model_gen_version(
            self._proto(name),
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="separatrix",
            producer_version=version("separatrix"),
        )
        helper.set_model_props(model, metadata)
        return model

    def _proto(self, name: str) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)

    def _fresh(self, stem: str) -> str:
        return self._claim(f"{stem}_{len(self._names)}")

    def _claim(self, name: str) -> str:
        name = next(free for n in itertools.count() if (free := name + "_" * n) not in self._names)
        self._names.add(name)
        return name


class Tensor(np.lib.mixins.NDArrayOperatorsMixin):
    """A value in a graph. Arithmetic and NumPy's functions give the value of a new node."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        return self.graph.apply(_OPERATORS[ufunc], *inputs)

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Any:
        return self.graph.apply(operator, self, *others, **attributes)

    def astype(self, dtype: DTypeLike) -> Self:
        return self.apply("Cast", to=_element_type(dtype))

    def take(self, indices: Any, axis: int = 1) -> Self:
        return self.apply("Gather", np.asarray(indices, np.int64), axis=axis)

    def unsqueeze(self, axis: int) -> Self:
        return self.apply("Unsqueeze", _axes(axis))

    def reduce(self, kind: str, axis: int = 1, *, keepdims: bool = True) -> Self:
        """`kind` is "Sum", "SumSquare" or "Max"."""
        return self.apply(f"Reduce{kind}", _axes(axis), keepdims=int(keepdims))

    def argmax(self) -> Self:
        return self.apply("ArgMax", axis=1, keepdims=0)

    def softmax(self) -> Self:
        return self.apply("Softmax", axis=1)

    def look_up(self, table: Any) -> "Tensor":
        """`table[self]`."""
        return self.graph.apply("Gather", table, self)


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return condition.apply("Where", chosen, otherwise)


def concatenate(tensors: Sequence[Any], axis: int = 1) -> Any:
    return tensors[0].apply("Concat", *tensors[1:], axis=axis) if len(tensors) > 1 else tensors[0]


def total(tensors: Sequence[Any]) -> Any:
    return sum(tensors[1:], tensors[0])


def refusal(model: BaseEstimator, cause: str) -> ValueError:
    return ValueError(f"{type(model).__name__} cannot be exported to ONNX: {cause}.")


def _axes(axis: int) -> Any:
    return np.array([axis], np.int64)


def _element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
