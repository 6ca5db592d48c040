#!/usr/bin/env bash
# Builds DIR/obundle-VERSION-ARCH-linux.tar.gz: a static program, man pages and completions.
#
#   packaging/static.sh DIR [ARCH]
#
# For another processor it needs that one's gcc, Rust target and qemu-user.
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

build_static_program
start_package "$arch-linux" obundle
program=(./obundle)
[[ $arch == "$(uname -m)" ]] || program=("qemu-$arch" ./obundle)

cd "$stage/$name"
"${program[@]}" man man/man1 >/dev/null
mkdir completions
"${program[@]}" completions bash >completions/obundle.bash
"${program[@]}" completions fish >completions/obundle.fish
"${program[@]}" completions zsh >completions/_obundle

tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner -czf "$dist/$name.tar.gz" "$name"
echo "$dist/$name.tar.gz"
