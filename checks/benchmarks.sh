#!/usr/bin/env bash
# Repeats every figure in docs/performance.md, and fails on a missed target or a wrong answer.
# It takes about an hour and 45 GB of disk, and wants two idle cores.
set -euo pipefail
cd "$(dirname "$0")/.."

checks/install.sh --full
cargo build --locked --release
# A copy, as if installed. The page cache can hold the linker's own output in larger pages, which
# adds megabytes to the memory that is reported.
obundle=target/installed/obundle
install -D target/release/obundle $obundle
status=0
checks/bench.py $obundle || status=1
checks/bench_inspect.py $obundle --full --scale || status=1
checks/bench_wheels.py $obundle --full || status=1
checks/shrink.py $obundle --full || status=1
checks/prune.py $obundle --full || status=1
checks/runtimes/install.sh rocm-6.4 cuda-595
stacks=${OBUNDLE_STACKS:-target/stacks}
checks/stacks.sh "$stacks"
checks/bench_stacks.py $obundle "$stacks" || status=1
checks/images.sh $obundle --full "$stacks" || status=1
python3 -m venv --clear target/venv
target/venv/bin/pip install -q .
checks/bench_python.py target/venv/bin/obundle || status=1
exit "$status"
