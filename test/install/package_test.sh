#!/usr/bin/env bash
# package_test.sh PYTHON: makes an sdist of the PyTorch package and a wheel from that, and runs the
# wheel outside the checkout. It is for the CPU and unoptimised, as `make test-torch` builds the rest.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
python=$("$1" -c 'import sys; print(sys.executable)')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset CXXFLAGS MAKEFLAGS PYTHONPATH

build() {
  "$python" -m build --no-isolation --outdir dist -Ccmake.build-type=None \
    -Ccmake.define.CMAKE_UNITY_BUILD=ON -Ccmake.define.MSHADOW_USE_CUDA=OFF "$@" "$root/guide/torch" >build.log 2>&1
}

for missing in ZLIB:zlib1g-dev nlohmann_json:nlohmann-json3-dev; do
  if build --wheel "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_${missing%:*}=ON"; then exit 1; fi
  grep -q "mshadow_kv needs .*: install ${missing#*:} .*(Fedora)" build.log
done

build || { cat build.log && exit 1; }
version=$(sed -n 's/#define MSHADOW_KV_VERSION "\(.*\)"/\1/p' "$root/mshadow_kv/core/config.h")
tar -xf "dist/mshadow_kv-$version.tar.gz"
[ -z "$(find "mshadow_kv-$version" -type l)" ]
"$python" -m pip install --quiet --disable-pip-version-check --no-deps --target site dist/*.whl
PYTHONPATH=site "$python" - "$version" <<'END'
import sys

import torch

import mshadow_kv as kv

assert kv.__version__ == sys.argv[1] and not kv.has_cuda
rows = kv.DynamicEmbedding.from_pretrained(torch.tensor([2**62]), torch.tensor([[3.0]]))
assert rows(torch.tensor([2**62, 1])).tolist() == [[3.0], [0.0]]
END
echo "package_test: passed"
