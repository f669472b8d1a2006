#!/usr/bin/env bash
# Runs the trainer as a user would. Its one argument is the program.
set -euo pipefail
trainer=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "cli_test: $*" >&2
  exit 1
}

# refuses MESSAGE FLAGS...
refuses() {
  "$trainer" "${@:2}" >"$work/out" 2>&1 && fail "accepted ${*:2}"
  grep -qF -- "$1" "$work/out" || fail "${*:2} said: $(cat "$work/out")"
}

errors() { "$trainer" --generate 5000 --epochs 2 "$@" | sed 's/[0-9]* ratings\/s//'; }

first=$(errors)
grep -qE '^training on the (CPU|GPU)' <<<"$first" || fail "it does not name the device"
tail -n 1 <<<"$first" | grep -qE '^test RMSE [0-9.]+$' || fail "the last line is not the test RMSE"
[ "$first" = "$(errors)" ] || fail "two runs with one seed differ"
[ "$first" != "$(errors --seed 2)" ] || fail "--seed changes nothing"
[ "$first" != "$(errors --optimizer sgd)" ] || fail "--optimizer changes nothing"
grep -qF 'learned 20 users and 20 items' <<<"$(errors --max-size 20)" || fail "--max-size is no limit"
grep -qF -- --bias-l2 <<<"$("$trainer" --help)" || fail "--help lacks a flag"

printf 'user,item,rating\n1,2,3\n1,2\n' >"$work/short row.csv"
printf '1,2,3\n' >"$work/one.csv"
refuses "cannot open $work/absent.csv" --data "$work/absent.csv"
refuses "is a folder" --data "$work"
refuses "short row.csv, line 3" --data "$work/short row.csv"
refuses "at least 10 ratings" --data "$work/one.csv"
refuses "--batch: 0 is not within" --batch 0
refuses "--rate: nan is not within" --rate nan
refuses "--device" --device tpu
refuses "--no-such-flag" --no-such-flag
refuses "diverged" --generate 5000 --optimizer sgd --rate 1000
echo "cli_test: passed"
