#!/usr/bin/env bash
# Installs the built wheel with aarch64 wheels, classifies on an emulated Cortex-A72 (a Pi 4's core),
# and fails unless the labels are those of this machine.
# Usage: firmware-notes/emulate-pi.sh [PATH...], with skinedge installed here.
# Needs Debian's mmdebstrap and qemu-user-static, and root or user namespaces.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

mmdebstrap --quiet --variant=extract --architectures=arm64 --include=python3.11,libstdc++6 bookworm "$root"
# LiteRT asks the processor what it can do, and crashes if the answer is the host's.
mkdir -p "$root/proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
  printf 'processor\t: %d\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n' "$core"
  printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n'
done >"$root/proc/cpuinfo"

python -m pip wheel --quiet --no-deps --wheel-dir "$work" "$project"
platforms=$(seq -f '--platform=manylinux_2_%g_aarch64' 17 36)
# shellcheck disable=SC2086
python -m pip install --quiet --no-compile --target "$work/packages" --only-binary=:all: \
  --python-version 3.11 --platform=manylinux2014_aarch64 $platforms "$work"/skinedge-*.whl

[ $# -gt 0 ] || set -- "$project/models/sample.jpg"
options=(-m skinedge classify --backend cpu --format json "$@")
python "${options[@]}" >"$work/here.json" || [ $? = 1 ]
PYTHONPATH=$work/packages qemu-aarch64-static -cpu cortex-a72 -L "$root" "$root/usr/bin/python3.11" -S \
  "${options[@]}" >"$work/pi.json" || [ $? = 1 ]

python - "$work/here.json" "$work/pi.json" <<'PYTHON'
import json, sys

here, pi = ([(r["status"], r["label"], r["refer"]) for r in map(json.loads, open(path))] for path in sys.argv[1:])
same = sum(one == other for one, other in zip(here, pi, strict=True))
print(f"Cortex-A72: the same status, label and referral for {same} of {len(here)} pictures")
sys.exit(same < len(here) or not here)
PYTHON
