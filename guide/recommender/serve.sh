#!/usr/bin/env bash
# Trains in one process and serves in another, through a temporary folder. The first argument is the
# trainer, and both processes get the rest.
set -euo pipefail
folder=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$folder"' EXIT

# Two processes share the cores, so the threads of neither may spin.
export OMP_WAIT_POLICY=passive
"$@" --serve "$folder" &
"$@" --publish "$folder"
wait $!
