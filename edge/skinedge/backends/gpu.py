"""TFLite graphs on LiteRT's GPU accelerator."""

import atexit
import functools
import glob
import math
import os
import sys
import threading
from typing import Any

import numpy as np

from ..errors import BackendError
from ..picture import Pixels
from .session import hides_logs, quiet

_DEVICE = threading.Lock()  # All sessions share one device and its queue.


def devices() -> list[str]:
    """What suggests a GPU here, found without loading a driver."""
    if sys.platform != "linux":
        return [sys.platform]
    drivers = [os.environ.get(name) for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES")]
    return [*glob.glob("/dev/dri/renderD*"), *glob.glob("/dev/nvidia[0-9]*"), *filter(None, drivers)]


@functools.cache
def _environment() -> Any:
    from ai_edge_litert import environment

    if hides_logs():
        atexit.register(_mute_native_logs)
    folder = os.path.dirname(environment.__file__)
    return environment.Environment.create(options=environment.EnvironmentOptions(runtime_path=folder))


def _mute_native_logs() -> None:
    """LiteRT logs as it is unloaded, after Python has ended. Python keeps its own way to standard error."""
    sys.stderr = open(os.dup(2), "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


class GpuSession:
    """Asks for the GPU alone: with the CPU allowed too, LiteRT would fall back without telling."""

    backend = "gpu"

    def __init__(self, content: bytes) -> None:
        try:
            from ai_edge_litert.compiled_model import CompiledModel, GpuOptions, HardwareAccelerator, Options
        except ImportError as error:
            raise BackendError(f"the GPU needs ai-edge-litert: {error}") from error
        options = Options(HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=True))
        with _DEVICE, quiet():
            self._model = CompiledModel.from_buffer(content, environment=_environment(), options=options)
            self._inputs = self._model.create_input_buffers(0)
            self._outputs = self._model.create_output_buffers(0)
            self._shapes = [output.get_tensor_details()["shape"] for output in self._outputs]
            self._read()  # The first use of a buffer logs too.
        self._content = content  # The model reads from it.

    def run(self, batch: Pixels) -> list[np.ndarray]:
        with _DEVICE:
            self._inputs[0].write(batch)
            self._model.run_by_index(0, self._inputs, self._outputs)
            return self._read()

    def _read(self) -> list[np.ndarray]:
        return [
            output.read(math.prod(shape), np.float32).reshape(shape)
            for output, shape in zip(self._outputs, self._shapes, strict=True)
        ]
