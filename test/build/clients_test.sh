#!/usr/bin/env bash
# Builds and runs a small client in the ways that frameworks do. It takes CXX, and NVCC if there is
# one, from the environment.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
strict=(-I../.. -Wall -Wextra -Werror)

# Two CUDA files and a host file, which all include everything, with all that frameworks may set.
with_gpu() {
  $CXX -std=c++17 "${strict[@]}" -DWITH_GPU -c host.cc -o "$work/host.o"
  $NVCC -I../.. -Werror=all-warnings ${CUDAFLAGS:-} -std=c++20 -rdc=true -D__CUDA_NO_HALF_OPERATORS__ \
    -D__CUDA_NO_HALF_CONVERSIONS__ first.cu second.cu "$work/host.o" -o "$work/gpu"
  "$work/gpu"
  $NVCC -std=c++17 -I../.. nvtx.cu -o "$work/nvtx"
  "$work/nvtx"
}

host_alone() {
  $CXX "$@" "${strict[@]}" host.cc -o "$work/host"
  "$work/host"
}

[ -z "${NVCC:-}" ] || with_gpu &
host_alone -std=c++20 -DMSHADOW_INT64_TENSOR_SIZE=0
host_alone -std=c++17 -DMSHADOW_INDEX_TYPE=unsigned
wait $!
echo "clients_test: passed"
