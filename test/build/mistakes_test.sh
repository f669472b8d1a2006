#!/usr/bin/env bash
# Checks that each mistake in an expression stops the compiler, CXX, with one message that names it.
set -euo pipefail
cd "$(dirname "$0")/../.."

# refuses STATEMENT MESSAGE
refuses() {
  local errors
  errors=$(LC_ALL=C $CXX -std=c++17 -I. -fsyntax-only -x c++ - 2>&1 <<END | grep 'error' || true
#include "mshadow_kv/blas.h"
using namespace mshadow;
using namespace mshadow::expr;
void f(Tensor<cpu, 2> a, Tensor<cpu, 1> vector, Tensor<cpu, 3> cube, Tensor<cpu, 2, int> ints,
       Tensor<gpu, 2> on_gpu) { $1; }
END
  )
  [[ $errors == *"static assertion failed"*"$2"* && $errors != *$'\n'* ]] ||
    { printf '%s gave:\n%s\n' "$1" "$errors"; return 1; }
}

refuses 'a = vector + 1' 'wrong number of axes'
refuses 'a = a + vector' 'different numbers of axes'
refuses 'a = on_gpu + 1' 'wrong device'
refuses 'a = a + on_gpu' 'different devices'
refuses 'a = ints + 1' 'element types differ'
refuses 'a = a + ints' 'element types differ'
refuses 'a = cube.T()' 'one or two axes'
refuses 'vector = dot(a, a)' 'wrong number of axes'
refuses 'a = dot(a, a) + a' 'whole right side'
refuses 'vector = kv::row_sum(cube)' 'wrong number of axes'
refuses 'ints = kv::row_mean(ints)' 'needs reals'
refuses 'ints = kv::exp(ints)' 'needs reals'
refuses 'a = kv::where(a > 0, a, ints)' 'element types differ'
refuses 'kv::tie(a, vector) = kv::tuple(a)' 'differ in length'
refuses 'kv::tie(a, ints) = kv::tuple(a, a)' 'element types differ'
refuses 'kv::tie(a, on_gpu) = kv::tuple(1, 2)' 'different devices'
refuses 'kv::tie(cube, vector) = kv::tuple(1, 2)' 'same axes'
echo "mistakes_test: passed"
