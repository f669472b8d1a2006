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

errors() { "$trainer" --generate 5000 "$@" | sed 's/[0-9]* ratings\/s//'; }

first=$(errors --epochs 2)
grep -qE '^training on the (CPU|GPU)' <<<"$first" || fail "it does not name the device"
tail -n 1 <<<"$first" | grep -qE '^test RMSE [0-9.]+$' || fail "the last line is not the test RMSE"
[ "$first" = "$(errors --epochs 2)" ] || fail "two runs with one seed differ"
[ "$first" != "$(errors --epochs 2 --seed 2)" ] || fail "--seed changes nothing"
[ "$first" != "$(errors --epochs 2 --optimizer sgd)" ] || fail "--optimizer changes nothing"
grep -qF 'learned 20 users and 20 items' <<<"$(errors --epochs 2 --max-size 20)" || fail "--max-size is no limit"
grep -qF -- --bias-l2 <<<"$("$trainer" --help)" || fail "--help lacks a flag"

errors --epochs 1 --max-size 40 --save "$work/stopped" >/dev/null
resumed=$(errors --epochs 3 --max-size 40 --resume "$work/stopped" --save "$work/stopped")
[ "$(tail -n 4 <<<"$resumed")" = "$(errors --epochs 3 --max-size 40 --save "$work/whole" | tail -n 4)" ] ||
  fail "a resumed run differs from one that never stopped"
[ "$(ls "$work/stopped" | xargs)" = "items-3.safetensors users-3.safetensors" ] || fail "old saves stay"
released=$(dirname "$0")/../released/0.1.0
for expected in "3 1.2078" "5 0.7734"; do
  "$trainer" "$released/ratings.csv" --factors 2 --rate 0.3 --resume "$released/trainer" \
    --epochs "${expected% *}" | grep -qx "test RMSE ${expected#* }" || fail "a folder of 0.1.0 resumes wrongly"
done
refuses "no saved model" --resume "$work/absent"
refuses "its dim is 33" --generate 5000 --resume "$work/whole" --factors 8

# The higher a film's number, the more everyone likes it; "the user" has seen all from 14 on.
for user in "the user" {1..30}; do
  for film in {1..15}; do
    [[ $user == "the user" && $film -lt 14 ]] || echo "$user,film $film,$film"
  done
done >"$work/films.csv"
best=$("$trainer" "$work/films.csv" --batch 16 --recommend "the user" | sed -n 's/^  .*  film //p')
[ "$(wc -l <<<"$best")" = 10 ] && [ "$(head -n 1 <<<"$best")" -ge 12 ] && ! grep -q '1[45]' <<<"$best" ||
  fail "it recommends" $best
refuses 'by the user "nobody"' "$work/films.csv" --recommend nobody

# A second process serves what the first publishes: from floats the same, and from int8 nearly so.
serve() { "$(dirname "$0")/../../guide/recommender/serve.sh" "$trainer" "$work/films.csv" --batch 16 "$@"; }
serve --rows Float32 --recommend "the user" >"$work/out"
[ "$(grep -c '^  .*  film' "$work/out")" = 20 ] && [ -z "$(grep '^  .*  film' "$work/out" | sort | uniq -u)" ] ||
  fail "the server and the trainer differ: $(cat "$work/out")"
serve | awk '/^test RMSE/ { error[n++] = $NF } END { exit n != 2 || (error[0] - error[1])^2 > 0.02^2 }' ||
  fail "int8 rows change the error"
"$trainer" "$work/films.csv" --epochs 1 --publish "$work/rows" >/dev/null
refuses "and the table's 33 int4" "$work/films.csv" --serve "$work/rows" --rows int4
refuses "there is no such folder" "$work/films.csv" --serve "$work/absent"

# A resumed model is the same in a file with another mean, or whose ids come in another order.
rows() { for i in {1..20}; do echo "$1,$((i % 3)),5" && echo "$2,$((i % 3)),1"; done; }
predictions() { "$trainer" "$@" --epochs 9 --rate 0.3 --recommend 7 | grep '  never$'; }
{ rows 7 007 && echo 8,never,3; } >"$work/first.csv"
{ rows 007 7 && echo 8,never,100; } >"$work/swapped.csv"
{ rows 7 9 && echo 8,4,3; } >"$work/plain.csv"
saved=$(predictions "$work/first.csv" --save "$work/ids")
[ "$saved" = "$(predictions "$work/swapped.csv" --resume "$work/ids")" ] || fail "a resumed model differs"
"$trainer" "$work/plain.csv" --epochs 1 --save "$work/keys" >/dev/null
grep -qF 'learned 4 users' <<<"$("$trainer" "$work/swapped.csv" --epochs 2 --resume "$work/keys")" ||
  fail "007 has taken the row of 7"
rm "$work"/ids/ids-*
refuses "missing or damaged" "$work/first.csv" --resume "$work/ids"

printf 'a;b;c;d\n' >"$work/flags.csv"
for i in {1..10}; do echo "1,200;\"$i;x;$i"; done >>"$work/flags.csv"
grep -qF 'learned 1 users and 9 items' <<<"$("$trainer" "$work/flags.csv" --epochs 1 --quotes text \
  --decimal point --user-column c --item-column 2 --rating-column a)" || fail "a flag for the format fails"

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
