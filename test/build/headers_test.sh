#!/usr/bin/env bash
# Checks that folders include only the layers below them, and that every public header compiles
# alone: with CXX, clang++ and, if there is one, NVCC, as each of STANDARDS.
set -euo pipefail
cd "$(dirname "$0")/../../mshadow_kv"

below=
for layer in core exec expr extension blas random sort aggregate embedding table group io serving publish; do
  if grep -rE '#include "\.\./' $layer | grep -vE "\"\.\./(${below#|})/"; then
    echo "those go against the order of the layers" && exit 1
  fi
  below+="|$layer"
done

for standard in ${STANDARDS:-17 20}; do
  for header in *.h compat/mshadow/*.h compat/mshadow/extension/slice.h; do
    for compiler in "$CXX" clang++; do
      echo "$compiler -std=c++$standard -Wall -Wextra -Werror -fsyntax-only -x c++ -include $header"
    done
  done
  # The other old paths only forward to mshadow/tensor.h.
  for header in ${NVCC:+*.h compat/mshadow/tensor.h compat/mshadow/cuda/*.cuh}; do
    echo "$NVCC -std=c++$standard -Werror=all-warnings -ptx -o /dev/null -x cu -include $header"
  done
done | xargs -P "$(nproc)" -I{} sh -c '{} /dev/null || { echo "failed: {}"; exit 1; }'
echo "headers_test: passed"
