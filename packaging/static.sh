#!/usr/bin/env bash
# Builds DIR/obundle-VERSION-ARCH-linux.tar.gz: a static program, man pages and completions.
#
#   packaging/static.sh DIR
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

link_statically
cargo build --release --locked --package obundle
start_package "$(uname -m)-linux" obundle

cd "$stage/$name"
./obundle man man/man1 >/dev/null
mkdir completions
./obundle completions bash >completions/obundle.bash
./obundle completions fish >completions/obundle.fish
./obundle completions zsh >completions/_obundle

tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner -czf "$dist/$name.tar.gz" "$name"
echo "$dist/$name.tar.gz"
