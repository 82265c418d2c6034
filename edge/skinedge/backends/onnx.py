"""ONNX graphs on ONNX Runtime, on the CPU or on one of its accelerators."""

from types import ModuleType

import numpy as np

from ..errors import BackendError
from ..picture import Pixels
from .session import quiet

CPU = "CPUExecutionProvider"


def runtime() -> ModuleType:
    try:
        with quiet():
            import onnxruntime
    except ImportError as error:
        raise BackendError('ONNX Runtime is not installed: in a clone, run pip install ".[onnx]"') from error
    onnxruntime.disable_telemetry_events()
    module: ModuleType = onnxruntime
    return module


def accelerators() -> list[str]:
    """The other providers of its build, best first. Azure's calls a server, and nothing here may."""
    return [
        name for name in runtime().get_available_providers() if name not in (CPU, "AzureExecutionProvider")
    ]


class OnnxSession:
    def __init__(self, content: bytes, threads: int, provider: str = CPU) -> None:
        onnxruntime = runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(content, options, [provider], enable_fallback=False)
        except Exception as error:  # Its errors share no narrower base.
            raise RuntimeError(error) from error
        loaded = self._session.get_providers()[0]  # The CPU's, if the one asked for cannot start.
        self.backend = "onnx" if loaded == CPU else f"onnx-{loaded.removesuffix('ExecutionProvider').lower()}"
        self._input = self._session.get_inputs()[0].name

    def run(self, batch: Pixels) -> list[np.ndarray]:
        try:
            return list(self._session.run(None, {self._input: batch}))
        except Exception as error:
            raise RuntimeError(error) from error
