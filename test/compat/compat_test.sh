#!/usr/bin/env bash
# Builds and runs a client of mshadow under the settings that such clients use. It takes CXX, and
# NVCC if there is one, from the environment.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# client NAME COMPILER FLAGS...
client() {
  $2 -std=c++17 -I../../mshadow_kv/compat "${@:3}" client.cc -o "$work/$1"
  "$work/$1" 2>"$work/$1.log" || { cat "$work/$1.log"; return 1; }
  grep -q 'meant to be ignored' "$work/$1.log"
}

[ -z "${NVCC:-}" ] ||
  client cuda "$NVCC" -x cu -Werror=all-warnings -DDMLC_FIRST -DMSHADOW_INT64_TENSOR_SIZE=0 -lcublas -lcurand &
host="$CXX -Wall -Wextra -Werror"
client first "$host" -DDMLC_FIRST -DINDEX_IS=int64_t
client last "$host" -DDMLC_LAST -DMSHADOW_INT64_TENSOR_SIZE=0 -DINDEX_IS=int32_t -DMSHADOW_STAND_ALONE=1
client oldest "$host" -DMSHADOW_USE_DMLC=0 -DDMLC_LAST -DNDEBUG -DMSHADOW_USE_CUDA=0 \
  -DMSHADOW_INDEX_TYPE=unsigned -DINDEX_IS=unsigned
wait $!
echo "compat_test: passed"
