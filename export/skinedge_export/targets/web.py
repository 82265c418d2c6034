"""A static web app that runs the bundle's ONNX graphs in a browser, offline."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf
from PIL import Image

from skinedge.bundle import Bundle
from skinedge.device import cache_folder
from skinedge.drawn import lesion
from skinedge.errors import SkinedgeError
from skinedge.framing import BLACK
from skinedge.picture import MAX_BYTES, MIN_SIDE
from skinedge.text import NOT_A_DIAGNOSIS

from ..convert import tflite as convert
from ..convert.verify import Verifier
from ..storage import write
from .decision import decide

PACKAGE, VERSION = "onnxruntime-web", "1.31.1"
SHA256 = "bdccdb9fbb9ab537247c0c734e9b1d2b1b338b4f2a09faa58f0dc1cfa27c312c"
RUNTIME = {  # As .js, because many servers give .mjs the wrong type.
    "ort.js": "ort.webgpu.min.mjs",
    "ort-wasm.js": "ort-wasm-simd-threaded.asyncify.mjs",
    "ort.wasm": "ort-wasm-simd-threaded.asyncify.wasm",
}


def runtime() -> bytes:
    """ONNX Runtime's own package, fetched once with npm."""
    path = cache_folder() / f"{PACKAGE}-{VERSION}.tgz"
    content = path.read_bytes() if path.exists() else _fetched(path)
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise SkinedgeError(f"{path} does not have the expected checksum: delete it, and export again")
    return content


def _fetched(path: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        if npm := shutil.which("npm"):
            subprocess.run(
                [npm, "pack", f"{PACKAGE}@{VERSION}"], cwd=folder, capture_output=True, check=False
            )
        if not Path(folder, path.name).exists():
            raise SkinedgeError(
                f"the web app needs {PACKAGE} {VERSION}, and npm is missing or could not fetch it. "
                f"Install npm, or run `npm pack {PACKAGE}@{VERSION}` elsewhere and save its file as {path}"
            )
        write(path, Path(folder, path.name).read_bytes())
    return path.read_bytes()


def formats(asked: Sequence[str]) -> Sequence[str]:
    if "onnx" not in asked:
        raise SkinedgeError("the web app runs ONNX files: leave --format out")
    runtime()  # Fail before the conversions, if it cannot be had.
    return ["onnx"]


def files(
    bundle: Bundle, tflites: dict[str, bytes], records: dict[str, bytes], verifier: Verifier
) -> dict[str, bytes]:
    """Without `records`: the app is made to be published, so it tells nothing of the training pictures."""
    written = {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("page").iterdir())}
    with tarfile.open(fileobj=io.BytesIO(runtime())) as package:
        for name, source in RUNTIME.items():
            file = package.extractfile(f"package/dist/{source}")
            assert file is not None
            written[name] = file.read()
    written["vote.onnx"] = _vote(bundle)
    for name, image in (
        ("icon.png", lesion(size=(683, 512)).crop((85, 0, 597, 512))),
        ("drawn.jpg", lesion()),
    ):
        picture = io.BytesIO()
        image.save(picture, Image.registered_extensions()[Path(name).suffix], quality=92)
        written[name] = picture.getvalue()
    written["model.json"] = json.dumps({
        "classes": bundle.classes,
        "names": bundle.names,
        "graphs": [
            {"name": g.name, "kind": g.kind, "segmented": g.segmented, "sha256": g.files["onnx"].sha256}
            for g in bundle.graphs
        ],
        "refusals": bundle.refusals,
        "threshold": bundle.voters().threshold,
        "licence": bundle.licence,
        "warning": NOT_A_DIAGNOSIS,
        "size": bundle.input_size,
        "minSide": MIN_SIDE,
        "maxBytes": MAX_BYTES,
        "black": BLACK,
    }).encode()  # fmt: skip
    # A changed worker is what makes a browser fetch the app again.
    version = hashlib.sha256(b"".join(written.values())).hexdigest()[:16]
    cached = [
        "./",
        *(name for name in written if name != "worker.js"),
        *(g.files["onnx"].path.name for g in bundle.graphs),
    ]
    head = f"const VERSION = {json.dumps(version)};\nconst FILES = {json.dumps(cached)};\n"
    return written | {"worker.js": head.encode() + written["worker.js"]}


def _vote(bundle: Bundle) -> bytes:
    """The page times the members one by one, then gives their outputs to this graph."""
    inputs = [
        tf.TensorSpec((1, len(bundle.members), len(bundle.classes)), name="members"),
        tf.TensorSpec((1, bundle.gate.outputs), name="gate"),
    ]
    tflite = convert.to_tflite(lambda members, gate: decide(bundle, members, gate), "float32", inputs)
    return convert.to_onnx(tflite, "float32")
