#!/usr/bin/env bash
# Repeats every figure in docs/performance.md, and fails on a missed target or a wrong answer.
# It takes about half an hour and 25 GB of disk, and wants two idle cores.
set -euo pipefail
cd "$(dirname "$0")/.."

checks/install.sh --full
cargo build --locked --release
status=0
checks/bench.py target/release/obundle || status=1
checks/bench_inspect.py target/release/obundle --full --scale || status=1
checks/bench_wheels.py target/release/obundle --full || status=1
python3 -m venv --clear target/venv
target/venv/bin/pip install -q .
checks/bench_python.py target/venv/bin/obundle || status=1
exit "$status"
