"""Which backend runs which graph."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec

from ..bundle import Bundle, Graph
from ..errors import BackendError
from . import gpu, litert, onnx
from .session import Session, Sessions

BACKENDS = ("auto", "cpu", "gpu", "onnx")


def _runs_on_onnx(graph: Graph, backend: str, delegate: str | None) -> bool:
    return backend == "onnx" or (backend == "auto" and not delegate and "tflite" not in graph.files)


def read_graph(bundle: Bundle, graph: Graph, backend: str, delegate: str | None = None) -> bytes:
    """The checked file that `open_graph` needs. Reading and hashing it lets other threads go on."""
    form = "onnx" if _runs_on_onnx(graph, backend, delegate) else "tflite"
    if form not in graph.files:
        raise BackendError(
            f"{bundle.folder} has no {form} files: write a bundle that has with "
            f"skinedge export --format {form} --out DIR"
        )
    return graph.files[form].read()


def open_graph(
    bundle: Bundle,
    graph: Graph,
    backend: str,
    threads: int,
    delegate: str | None = None,
    delegate_options: Mapping[str, str] | None = None,
    read_ahead: bytes | None = None,
) -> Sessions:
    """Accelerators get the CNN members only. The other graphs need float32's precision, or are small."""
    content = read_ahead or read_graph(bundle, graph, backend, delegate)
    on_onnx = _runs_on_onnx(graph, backend, delegate)
    on_cpu = partial(onnx.OnnxSession if on_onnx else litert.CpuSession, content, threads)
    accelerated: Callable[[], Session] | None = None
    if graph.kind == "cnn":
        if on_onnx:
            if provider := _best_provider(bundle, graph):
                accelerated = partial(onnx.OnnxSession, content, threads, provider)
        elif delegate:
            accelerated = partial(litert.DelegateSession, content, threads, delegate, delegate_options or {})
        elif _takes_gpu(bundle, graph, backend):
            accelerated = partial(gpu.GpuSession, content)
    return Sessions(graph, accelerated or on_cpu, on_cpu if accelerated or threads > 1 else None)


def _best_provider(bundle: Bundle, graph: Graph) -> str | None:
    """The first of ONNX Runtime's accelerators that gives the CPU's answers sooner."""
    for provider in onnx.accelerators():
        from .trial import trial

        if trial(bundle, graph, provider).faster:
            return provider
    return None


def _takes_gpu(bundle: Bundle, graph: Graph, backend: str) -> bool:
    if backend == "cpu" or (backend == "auto" and not gpu.devices()):
        return False
    from .trial import GPU, Trial, trial

    insist = backend == "gpu"
    outcome = (
        trial(bundle, graph, GPU, insist)
        if find_spec("ai_edge_litert")
        else Trial("ai-edge-litert is not installed")
    )
    if insist and outcome.failure:
        raise BackendError(f"{graph.name} cannot run on the GPU: {outcome.failure}")
    return insist or outcome.faster
