#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing. Given a folder, it also puts the Python
# tools there, at versions that agree on every machine, and installs Doxygen.
set -euo pipefail

packages=(g++ clang make cmake git python3 libgtest-dev libgmock-dev libbenchmark-dev libcli11-dev
  libabsl-dev libeigen3-dev libopenblas-dev libdmlc-dev zlib1g-dev nlohmann-json3-dev
  dataset-fashion-mnist pkg-config libclang-rt-dev libomp-dev)
[ $# -eq 0 ] || packages+=(doxygen python3-dev python3-venv)

missing=()
for package in "${packages[@]}"; do
  dpkg-query -W -f='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
  echo "installing ${missing[*]}"
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

if [ $# -gt 0 ]; then
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$(dirname "$0")/dev-requirements.txt"
  # For the tests alone. It asks for FBGEMM's GPU build, of 465 MB, and runs on the CPU one.
  "$1/bin/pip" install --quiet --disable-pip-version-check --no-deps torchrec==1.6.1
fi
