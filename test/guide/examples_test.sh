#!/usr/bin/env bash
# examples_test.sh FOLDER NAME...: checks that the examples that were built into the folder print
# what their comments say, and that the network learns from a slice of its data.
set -euo pipefail
for name in "${@:2}"; do
  diff <(sed -n 's|^ *Print("\(.*\)",.*// |\1: |p' "$(dirname "$0")/../../guide/$name.cc") <("$1/$name")
done
"$1/convnet" --images 4020 --epochs 2 | awk 'END { exit !($NF > 0.75) }'
{ "$1/convnet" --data "$1" 2>&1 || true; } | grep -q 'cannot open'
echo "examples_test: passed"
