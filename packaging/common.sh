# shellcheck shell=bash
# Sourced by the build scripts. Each takes the directory to write to and, for Linux, a processor.
set -euo pipefail
(($# == 1 || $# == 2)) || { echo "usage: $0 DIR [x86_64|aarch64]" >&2; exit 2; }
arch=${2:-$(uname -m)}
mkdir -p "$1"
# shellcheck disable=SC2034 # for the scripts that source this one
dist=$(realpath "$1")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
version=$(cargo pkgid --package obundle | sed 's/.*[#@]//')
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# The target must be named, or the flag also reaches procedural macros, which cannot be static.
build_static_program() {
  export CARGO_BUILD_TARGET=$arch-unknown-linux-gnu
  local linker=()
  [[ $arch == "$(uname -m)" ]] ||
    linker=(--config "target.$CARGO_BUILD_TARGET.linker='$arch-linux-gnu-gcc'")
  RUSTFLAGS="${RUSTFLAGS:+$RUSTFLAGS }-C target-feature=+crt-static" \
    cargo build --release --locked --package obundle "${linker[@]}"
}

# start_package PLATFORM PROGRAM: sets `name`, and fills $stage/$name with what every archive holds.
start_package() {
  name=obundle-$version-$1
  install -D -t "$stage/$name" "$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET/release/$2"
  install -m 644 -t "$stage/$name" README.md LICENSE-APACHE LICENSE-MIT
  cp -r docs "$stage/$name"
  python3 packaging/notices.py "$CARGO_BUILD_TARGET" obundle >"$stage/$name/LICENSE-THIRD-PARTY"
}
