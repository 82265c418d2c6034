"""LiteRT.js for the web app: fetched once with npm, at a pinned version and checksum."""

import functools
import gzip
import hashlib
import io
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from skinedge.device import cache_folder
from skinedge.errors import SkinedgeError

from ..storage import write

VERSION = "2.5.3"
SHA256 = {
    "core": "a97660833e9e7e1063c95e12016718881240b14f7438728a2f62785e912d30fd",
    "wasm-utils": "ce2a1f8379c067be49e59752e5a7f40db6be09f6e497f0f11e59f17b515366a7",
}
# A browser downloads one build. That for relaxed SIMD has int8 dot products, and is the faster.
BUILDS = {"relaxed": "litert_wasm_internal", "compat": "litert_wasm_compat_internal"}
# A WebAssembly module with one instruction of relaxed SIMD, i8x16.relaxed_swizzle.
RELAXED_SIMD_PROBE = bytes.fromhex("0061736d010000000105016000017b030201000a0f010d004101fd0f4102fd0ffd80020b")
NOTICE = f"// LiteRT.js {VERSION} by Google, under the Apache License 2.0: https://www.apache.org/licenses/LICENSE-2.0\n"


def packages() -> dict[str, bytes]:
    """Each package's archive."""
    archives = {}
    for name, sha256 in SHA256.items():
        path = cache_folder() / f"litertjs-{name}-{VERSION}.tgz"
        if not path.exists():
            _fetch(f"@litertjs/{name}@{VERSION}", path)
        archives[name] = path.read_bytes()
        if hashlib.sha256(archives[name]).hexdigest() != sha256:
            raise SkinedgeError(f"{path} does not have the expected checksum: delete it, and export again")
    return archives


@functools.cache
def files() -> dict[str, bytes]:
    core, utils = map(_unpacked, packages().values())
    # A browser cannot import a package by its name.
    main = core["dist/index.js"].replace(b'"@litertjs/wasm-utils"', b'"./litert-utils.js"')
    written = {
        "litert.js": NOTICE.encode() + b"// Changed: the path of its one import.\n" + main,
        "litert-utils.js": NOTICE.encode() + utils["dist/index.js"],
    }
    for build, stem in BUILDS.items():
        written[f"litert-{build}.js"] = NOTICE.encode() + core[f"wasm/{stem}.js"]
        # Not .gz, which some hosts serve so that the browser unzips it.
        written[f"litert-{build}.bin"] = gzip.compress(core[f"wasm/{stem}.wasm"], 6, mtime=0)
    return written


def _unpacked(archive: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        found = ((member.name.removeprefix("package/"), tar.extractfile(member)) for member in tar)
        return {name: file.read() for name, file in found if file}


def _fetch(package: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if npm := shutil.which("npm"):
            subprocess.run([npm, "pack", package], cwd=folder, capture_output=True, check=False)
        if not Path(folder, path.name).exists():
            raise SkinedgeError(
                f"the web app needs {package}, and npm is missing or could not fetch it. "
                f"Install npm, or run `npm pack {package}` elsewhere and save its file as {path}"
            )
        write(path, Path(folder, path.name).read_bytes())
