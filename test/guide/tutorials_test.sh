#!/usr/bin/env bash
# Checks that the examples, whose program is the one argument, print what their comments say.
set -euo pipefail
source=$(dirname "$0")/../../guide/tables.cc
diff <(sed -n 's|^  Print("\(.*\)",.*// |\1: |p' "$source") <("$1")
echo "tables_test: passed"
