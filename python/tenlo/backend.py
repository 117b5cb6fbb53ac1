"""tenlo as an ONNX backend. The module itself serves as one, as `onnx.backend.test` expects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._library import Error
from .session import Session

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise ValueError(f"expected {len(names)} inputs, not {len(values)}")
    return dict(zip(names, values, strict=True))


class BackendRep(base.BackendRep):
    def __init__(self, session: Session) -> None:
        self.session, self._input_names = session, [each.name for each in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [o.name for o in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The inputs are in order or by name, and the outputs can be indexed either way."""
        return self._outputs(*self.session.run(None, _by_name(self._input_names, inputs)))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """False for valid ONNX that tenlo does not run. Nothing is compiled to find out."""
        try:
            Session(model, interpret=True)
        except Error as error:
            if "unsupported" not in str(error):
                raise
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Keywords are those of Session. `onnx.backend.test` also passes its tolerances."""
        if not cls.supports_device(device):
            raise ValueError(f"tenlo runs on the CPU, not on {device}")
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return BackendRep(Session(model, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` defaults to the one in which the operator last changed."""
        helper, given = onnx.helper, _by_name([name for name in node.input if name], inputs)
        feed = {name: np.asarray(value) for name, value in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        newest = onnx.defs.get_schema(node.op_type, domain=node.domain).since_version
        opset = helper.make_opsetid("", kwargs.pop("opset_version", max(newest, 7)))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
