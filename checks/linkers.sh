#!/usr/bin/env bash
# Link objects that OBUNDLE has edited, both with their entries and with those removed again.
#
#   linkers.sh OBUNDLE
#
# ELF programs are linked by bfd, gold and lld, and run. COFF ones are linked by lld-link, and must
# equal the program from the untouched objects.
set -u
(($# == 1)) || { echo "usage: $0 OBUNDLE" >&2; exit 2; }
obundle=$(command -v "$1") || { echo "$1 is not executable" >&2; exit 2; }
obundle=$(realpath -s "$obundle")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 2
export PATH=/usr/lib/llvm-22/bin:$PATH
device=hip-amdgcn-amd-amdhsa--gfx906
echo 'code for a GPU' >device

# Both units have a copy of each function, so the count is right only if the groups still work.
cat >shared.h <<'SOURCE'
inline int next() { static int n; return ++n; }
template <class T> T twice(T x) { return x + x; }
SOURCE
cat >lib.cpp <<'SOURCE'
#include "shared.h"
int from_lib() { return twice(next()); }
SOURCE
cat >main.cpp <<'SOURCE'
#include "shared.h"
int from_lib();
int main() { int first = from_lib(); return first + twice(next()) != 6; }
SOURCE

fatten() {
  "$obundle" -type=o -targets="$host,$device" -input="$1" -input=device -output="$2"
}

strip_entries() {
  "$obundle" -unbundle -type=o -targets="$host" -input="$1" -output="$2" &&
    [[ -z $("$obundle" -list -type=o -input="$2") ]]
}

# Leaves UNIT.plain, UNIT.fat and UNIT.host for both units.
compile() {
  local unit
  rm -f ./*.plain ./*.fat ./*.host
  for unit in lib main; do
    "$@" -c $unit.cpp -o $unit.plain && fatten $unit.plain $unit.fat &&
      strip_entries $unit.fat $unit.host || return
  done
}

# Leaves both.fat and both.host from a partial link of fat objects, and again.fat from the latter.
link_partly() {
  "ld.$1" -r lib.fat main.fat -o both.fat && strip_entries both.fat both.host &&
    fatten both.host again.fat
}

runs() {
  local linker=$1
  shift
  clang -fuse-ld="$linker" -Wl,--gc-sections "${@/#/-Wl,}" -o program &&
    ./program && ! grep -q 'code for a GPU' program
}

links_alike() {
  local kind
  for kind in plain "$1"; do
    lld-link /nodefaultlib /entry:main /subsystem:console /timestamp:0 /safeseh:no \
      "lib.$kind" "main.$kind" "/out:$kind.exe" || return
  done
  cmp plain.exe "$1.exe"
}

passed=0 failed=0
check() {
  if "$@" >log 2>&1; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "FAIL  $compiler: $*"
    sed 's/^/      /' log
  fi
}

host='host-x86_64-pc-linux-gnu'
for compiler in clang++ 'clang++ -g -ffunction-sections -fdata-sections' 'g++ -g -ffunction-sections'; do
  read -ra command <<<"$compiler"
  check compile "${command[@]}"
  for linker in bfd gold lld; do
    check runs $linker lib.fat main.fat
    check runs $linker lib.host main.host
  done
  for joiner in bfd gold lld; do
    check link_partly $joiner
    for linker in bfd gold lld; do
      check runs $linker both.host
      check runs $linker again.fat
    done
  done
done

# This many sections make clang choose the bigobj layout.
seq -f 'asm(".section .d$%.0f,\"dr\"; .byte 1; .text");' 66000 >sections.h
host='host-x86_64-pc-windows-msvc'
for compiler in 'clang++ --target=x86_64-pc-windows-msvc' \
  'clang++ --target=x86_64-pc-windows-msvc -g -ffunction-sections' \
  'clang++ --target=i686-pc-windows-msvc' 'clang++ --target=aarch64-pc-windows-msvc' \
  'clang++ --target=x86_64-pc-windows-msvc -include sections.h'; do
  read -ra command <<<"$compiler"
  check compile "${command[@]}"
  check links_alike fat
  check links_alike host
done
echo "$passed passed, $failed failed"
((failed == 0))
