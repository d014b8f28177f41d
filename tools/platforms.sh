#!/usr/bin/env bash
# Runs a small fit of every engine at the lowest declared versions, on the newest Python, and on Arm64 under emulation.
# Usage: tools/platforms.sh [lowest] [newest] [arm64]. It needs x86-64 Debian or Ubuntu, uv and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
OLDEST_PYTHON=3.11
NEWEST_PYTHON=3.14
WORK=$PWD/build/platforms
SMOKE=tests/runtime/smoke.py
mkdir -p "$WORK"

environment() {  # NAME ARGUMENTS...
    [ -d "$WORK/$1" ] || micromamba create --quiet --yes --prefix "$WORK/$1" --channel conda-forge "${@:2}"
}

natively() {  # NAME PYTHON RESOLUTION
    environment "$1" "python=$2"
    uv pip install --quiet --python "$WORK/$1/bin/python" --resolution "$3" --only-binary :all: -r pyproject.toml
    PYTHONPATH=src "$WORK/$1/bin/python" $SMOKE
}

emulated() {
    [ -d "$WORK/qemu" ] || (cd "$WORK" && apt-get download qemu-user-static && dpkg-deb -x qemu-user-static*.deb qemu)
    environment arm64 --platform linux-aarch64 python=3.12 sysroot_linux-aarch64=2.28 libstdcxx libgomp
    uv pip install --quiet --python-version 3.12 --python-platform aarch64-manylinux_2_28 --only-binary :all: \
        --target "$WORK/arm64/packages" -r pyproject.toml
    env -u PYTHONDONTWRITEBYTECODE PYTHONPATH="src:$WORK/arm64/packages" \
        "$WORK/qemu/usr/bin/qemu-aarch64-static" -cpu max,pauth=off,sve=off \
        -L "$WORK/arm64/aarch64-conda-linux-gnu/sysroot" -E LD_LIBRARY_PATH="$WORK/arm64/lib" \
        "$WORK/arm64/bin/python3.12" $SMOKE
}

[ $# -gt 0 ] || set -- lowest newest arm64
for name in "$@"; do
    case $name in
        lowest) natively lowest $OLDEST_PYTHON lowest-direct ;;
        newest) natively newest $NEWEST_PYTHON highest ;;
        arm64) emulated ;;
        *) echo "Choose among lowest, newest and arm64, not $name." >&2 && exit 2 ;;
    esac
done
