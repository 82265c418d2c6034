"""What this machine is, and how it is doing."""

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

_PACKAGES = ("skinedge", "ai-edge-litert", "tflite-runtime", "onnxruntime", "numpy", "pillow")
_PI_THROTTLING = 0xE  # Frequency capped, throttled, or at the soft temperature limit: now, not since boot.


def _read(path: Path | str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def name() -> str:
    processor = re.search(r"^model name\s*: (.+)", _read("/proc/cpuinfo"), re.MULTILINE)
    model = _read("/proc/device-tree/model") or (processor[1] if processor else platform.processor())
    return f"{model} ({platform.system()}, {platform.machine()})".strip()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "skinedge")


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def peak_memory_mb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6, 1)


class Thermometer:
    """Whether the processor slowed itself for heat since this was made, where the system tells."""

    def __init__(self, system: Path = Path("/sys")) -> None:
        self._system = system
        self._events = self._count_events()

    def _numbers(self, pattern: str) -> list[int]:
        return [int(text) for path in self._system.glob(pattern) if (text := _read(path)).isdigit()]

    def _count_events(self) -> list[int]:
        return self._numbers("devices/system/cpu/cpu*/thermal_throttle/*_throttle_count")

    def celsius(self) -> float | None:
        return max(
            (value / 1000 for value in self._numbers("class/thermal/thermal_zone*/temp")), default=None
        )

    def throttled(self) -> bool | None:
        if shutil.which("vcgencmd"):
            said = subprocess.run(["vcgencmd", "get_throttled"], capture_output=True, text=True, check=False)
            if flags := re.search(r"0x[0-9a-fA-F]+", said.stdout):
                return bool(int(flags[0], 16) & _PI_THROTTLING)
        return sum(self._count_events()) > sum(self._events) if self._events else None
