#!/usr/bin/env bash
# Cross-builds DIR/obundle-VERSION-x86_64-windows.zip. Needs MinGW-w64's gcc, and
# `rustup target add x86_64-pc-windows-gnu`.
#
#   packaging/windows.sh DIR
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

export CARGO_BUILD_TARGET=x86_64-pc-windows-gnu
cargo build --release --locked --package obundle
start_package x86_64-windows obundle.exe

cd "$stage"
python3 -m zipfile --create "$dist/$name.zip" "$name"
echo "$dist/$name.zip"
