#!/usr/bin/env bash
# Installs schedfront in a new environment and, from another directory, goes from `init` to a report.
# With no argument it builds a wheel; otherwise it installs what is named, such as git+file://$PWD.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv env
if (($# == 0)); then
    env/bin/pip wheel --quiet --no-deps --wheel-dir dist "$root"
    set -- dist/*.whl
fi
env/bin/pip install --quiet "$1"

awk 'BEGIN { print "submit,size,max_gpus"; for (k = 0; k < 200; k++) print 60 * k "," 30 + (k * k * 37) % 900 "," 1 + k % 4 }' >jobs.csv
env/bin/schedfront init jobs.csv --gpus 8
env/bin/schedfront run experiment.yaml --out run --executor ray --set budget=32
env/bin/schedfront run quickstart --out quickstart --executor threads --set budget=8
test -s run/report.html
test -s quickstart/report.html
env/bin/schedfront-on-slurm --help >/dev/null
