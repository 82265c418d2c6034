"""A static web app that runs the bundle's TFLite graphs in a browser, offline."""

import base64
import hashlib
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from PIL import Image

from skinedge import framing
from skinedge.bundle import Bundle
from skinedge.drawn import lesion
from skinedge.errors import SkinedgeError
from skinedge.limits import MAX_BYTES, MAX_PIXELS
from skinedge.manifest import subset_key
from skinedge.picture import MIN_SIDE
from skinedge.text import NOT_A_DIAGNOSIS

from . import web_runtime

if TYPE_CHECKING:
    from ..convert.verify import Verifier

PAGE = Path(__file__).with_name("page")


def formats(asked: Sequence[str]) -> Sequence[str]:
    if "tflite" not in asked:
        raise SkinedgeError("the web app runs TFLite files: leave --format out")
    web_runtime.packages()  # Fail before the conversions, if they cannot be had.
    return ["tflite"]


def files(
    bundle: Bundle, tflites: dict[str, bytes], records: dict[str, bytes], verifier: "Verifier"
) -> dict[str, bytes]:
    """Without `records`: the app is made to be published, so it tells nothing of the training pictures."""
    return app(bundle)


def app(bundle: Bundle) -> dict[str, bytes]:
    """The files that make a folder with the bundle's graphs a web app.

    index.html lists the hashes of all that it needs, and worker.js lists those and that of index.html.
    """
    written = {path.name: path.read_bytes() for path in sorted(PAGE.glob("[!.]*"))} | web_runtime.files()
    written["icon.png"] = _encoded(lesion(size=(683, 512)).crop((85, 0, 597, 512)).quantize(64), "PNG")
    written["drawn.jpg"] = _encoded(lesion(), "JPEG")
    written["model.json"] = json.dumps(facts(bundle)).encode()
    graphs = {file.path.name: file.read() for file in (graph.files["tflite"] for graph in bundle.graphs)}
    entries = {name: _entry(name, content) for name, content in (written | graphs).items()}
    version = hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:16]
    del entries["index.html"], entries["worker.js"]

    def release() -> bytes:
        """JSON that is safe inside a script element."""
        probe, listed = list(web_runtime.RELAXED_SIMD_PROBE), list(entries.values())
        values = {"version": version, "model": bundle.model, "files": listed, "relaxedSimdProbe": probe}
        return json.dumps(values).replace("<", r"\u003c").encode()

    written["index.html"] = written["index.html"].replace(b"RELEASE", release())
    entries["index.html"] = _entry("index.html", written["index.html"])
    written["worker.js"] = b"const RELEASE = %b;\n%b" % (release(), written["worker.js"])
    return written


def facts(bundle: Bundle) -> dict[str, Any]:
    """What the page needs of the manifest and of the runner's limits. Lists are by member or by class."""
    members, ties = [member.name for member in bundle.members], bundle.manifest.ties
    return {
        "model": bundle.model,
        "classes": bundle.classes,
        "names": bundle.names,
        "malignant": [label in bundle.malignant for label in bundle.classes],
        "vote": bundle.vote,
        "members": members,
        "ties": [ties[name] for name in members] if ties else None,
        "modalities": [
            {
                "name": modality.name,
                "weights": [modality.weights[name] for name in members],
                "scales": [modality.scales[name] for name in members],
                "biases": [modality.biases[name] for name in members],
                "threshold": modality.thresholds[subset_key(members)],
            }
            for modality in bundle.modalities
        ],
        "graphs": [
            {
                "name": graph.name,
                "kind": graph.kind,
                "segmented": graph.segmented,
                "file": graph.files["tflite"].path.name,
                "sha256": graph.files["tflite"].sha256,
            }
            for graph in bundle.graphs
        ],
        "refusals": bundle.refusals,
        "reasonCodes": bundle.reason_codes,
        "licence": bundle.licence,
        "warning": NOT_A_DIAGNOSIS,
        "size": bundle.input_size,
        "minSide": MIN_SIDE,
        "maxBytes": MAX_BYTES,
        "maxPixels": MAX_PIXELS,
        "borders": {
            "black": framing.BLACK,
            "darkGrey": framing.DARK_GREY,
            "noise": framing.NOISE,
            "plain": framing.PLAIN,
        },
    }


def _entry(name: str, content: bytes) -> dict[str, Any]:
    """`key` names the file in the browser's store. `relaxed` marks those of one build of the runtime."""
    digest = hashlib.sha256(content).digest()
    return {
        "name": name,
        "url": quote(name),
        "key": f"{quote(name)}?{digest.hex()[:16]}",
        "bytes": len(content),
        "integrity": f"sha256-{base64.b64encode(digest).decode()}",
        "relaxed": {"litert-relaxed": True, "litert-compat": False}.get(Path(name).stem),
    }


def _encoded(image: Image.Image, form: str) -> bytes:
    file = io.BytesIO()
    image.save(file, form, quality=92)
    return file.getvalue()
