#!/usr/bin/env bash
# Builds a wheel of the Python module and the static program in DIR. Needs `maturin[zig]`.
#
#   packaging/wheel.sh DIR [ARCH]
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

build_static_program
# maturin takes licence files from the checkout only.
trap 'rm -rf "$stage" LICENSE-THIRD-PARTY target/wheel-data' EXIT
python3 packaging/notices.py "$CARGO_BUILD_TARGET" obundle obundle-python >LICENSE-THIRD-PARTY
install -D -t target/wheel-data/scripts "$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET/release/obundle"
# zig links the module against glibc 2.17, so the old tag is true wherever it is built.
maturin build --zig --target "$CARGO_BUILD_TARGET" --compatibility manylinux2014 --out "$dist"
