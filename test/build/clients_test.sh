#!/usr/bin/env bash
# Builds and runs a small client in the ways that frameworks do. It takes CXX, and NVCC if there is
# one, from the environment.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
strict=(-I../.. -Wall -Wextra -Werror)

host_alone() {
  for setting in -std=c++20 -DMSHADOW_INT64_TENSOR_SIZE=0 -DMSHADOW_INDEX_TYPE=unsigned; do
    $CXX -std=c++17 "$setting" "${strict[@]}" host.cc -o "$work/host"
    "$work/host"
  done
}

# with_gpu NAME FLAGS...: two CUDA files and a host file, which all include everything.
with_gpu() {
  [ -n "${NVCC:-}" ] || return 0
  $CXX -std=c++17 "${strict[@]}" -DWITH_GPU -c host.cc -o "$work/$1.o"
  $NVCC -I../.. -Werror=all-warnings ${CUDAFLAGS:-} "${@:2}" first.cu second.cu "$work/$1.o" -o "$work/$1"
  "$work/$1"
}

with_gpu framework -std=c++20 -D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ &
host_alone
with_gpu relocatable -rdc=true
wait $!

if [ -n "${NVCC:-}" ]; then
  $NVCC -std=c++17 -I../.. nvtx.cu -o "$work/nvtx"
  "$work/nvtx"
fi
echo "clients_test: passed"
