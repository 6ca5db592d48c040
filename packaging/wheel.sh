#!/usr/bin/env bash
# Builds a wheel of the static program in DIR. Needs maturin.
#
#   packaging/wheel.sh DIR
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

# A static program needs no C library, so the old tag is true wherever it is built.
link_statically
# maturin takes licence files from the checkout only.
trap 'rm -rf "$stage" LICENSE-THIRD-PARTY' EXIT
python3 packaging/notices.py "$CARGO_BUILD_TARGET" >LICENSE-THIRD-PARTY
maturin build --release --locked --target "$CARGO_BUILD_TARGET" \
  --compatibility manylinux2014 --out "$dist"
