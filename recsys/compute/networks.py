"""Networks are trained in torch and served by ONNX Runtime. Only this module imports the latter."""

import io
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library initialises

import onnxruntime

if TYPE_CHECKING:
    import torch


class Network:
    """An exported network. It runs on the calling thread, and several threads may call it."""

    saved = ("onnx",)

    def __init__(self, onnx: bytes = b"") -> None:
        self.onnx = onnx
        self.restored()

    def restored(self) -> None:
        """Start a session for the stored graph."""
        if not self.onnx:
            return
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every batch size seen
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(self.onnx, options, ["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()[:1]]

    def __bool__(self) -> bool:
        return bool(self.onnx)

    def __call__(self, **inputs: np.ndarray) -> np.ndarray:
        """The first output."""
        return self._session.run(self._outputs, inputs)[0]

    @classmethod
    def export(
        cls,
        module: "torch.nn.Module",
        examples: Mapping[str, "torch.Tensor"],
        free_axes: Mapping[str, Sequence[int]] | None = None,
    ) -> "Network":
        """Trace a module on example arguments. Unless stated, only first axes vary in length."""
        import torch

        axes = {
            name: {axis: f"{name}_{axis}" for axis in (free_axes or {}).get(name, [0])}
            for name in examples
        }
        exported = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            # The tracing exporter takes a fifth of the time of the newer one. It is deprecated, so
            # pyproject.toml allows only the torch that it was tested with.
            torch.onnx.export(
                module.cpu().eval(),
                tuple(tensor.cpu() for tensor in examples.values()),
                exported,  # type: ignore[arg-type]
                input_names=list(examples),
                dynamic_axes=axes,
                dynamo=False,
            )
        return cls(exported.getvalue())
