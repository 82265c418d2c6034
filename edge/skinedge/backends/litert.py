"""TFLite graphs on the CPU through XNNPACK, or on an accelerator through its delegate library."""

from collections.abc import Mapping
from contextlib import nullcontext
from types import ModuleType

import numpy as np

from ..errors import BackendError
from ..picture import Pixels
from .session import quiet


def runtime() -> ModuleType:
    """LiteRT, or its predecessor where only that has wheels."""
    try:
        from ai_edge_litert import interpreter
    except ImportError:
        try:
            from tflite_runtime import interpreter
        except ImportError as error:
            raise BackendError(
                f"neither ai-edge-litert nor tflite-runtime can be imported: {error}"
            ) from error
    module: ModuleType = interpreter
    return module


class CpuSession:
    backend = "cpu"
    _announced = False

    def __init__(self, content: bytes, threads: int, delegates: list[object] | None = None) -> None:
        self._interpreter = runtime().Interpreter(
            model_content=content, num_threads=threads, experimental_delegates=delegates
        )
        # XNNPACK announces itself once. Later sessions load beside threads that may have something to say.
        with nullcontext() if CpuSession._announced else quiet():
            self._interpreter.allocate_tensors()
        CpuSession._announced |= delegates is None
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def run(self, batch: Pixels) -> list[np.ndarray]:
        self._interpreter.set_tensor(self._input, batch)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]


class DelegateSession(CpuSession):
    """Its backend is "delegate" only if the library took some of the graph."""

    def __init__(self, content: bytes, threads: int, library: str, options: Mapping[str, str]) -> None:
        tflite = runtime()
        with quiet():  # A delegate that fails to load also complains as it is freed.
            try:
                delegate, cause = tflite.load_delegate(library, dict(options)), None
            except (OSError, ValueError, AttributeError) as error:
                cause = str(error).strip()
        if cause is not None:
            raise BackendError(f"cannot load the delegate {library}: {cause}")
        with quiet():
            alone = tflite.Interpreter(
                model_content=content,
                experimental_delegates=[delegate],
                experimental_op_resolver_type=tflite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
            if any(op["op_name"] == "DELEGATE" for op in alone._get_ops_details()):
                self.backend = "delegate"
            del alone
            super().__init__(content, threads, [delegate])
