#!/usr/bin/env bash
# Installs schedfront in a new environment and, from another directory, runs check-uses.sh with it.
# With no argument it builds a wheel; otherwise it installs what is named, such as git+file://$PWD.
# WRAPPER may name a command, such as a sandbox, through which everything but the install runs.
set -euo pipefail
unset PYTHONPATH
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

cp -r "$root/tests/releases/2/collected" site
cp -r "$root/examples/kueue" kueue
PATH=$scratch/env/bin:$PATH SCHEDFRONT_CACHE=$scratch/cache ${WRAPPER:+"$WRAPPER"} "$root/scripts/check-uses.sh"
echo "$1 works"
