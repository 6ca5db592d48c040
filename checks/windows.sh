#!/usr/bin/env bash
# Runs the main jobs of the Windows build under Wine.
#
#   checks/windows.sh OBUNDLE.EXE
set -u
(($# == 1)) || { echo "usage: $0 OBUNDLE.EXE" >&2; exit 2; }
exe=$(realpath -e "$1") || exit 2
fixtures=$(realpath "$(dirname "$0")/../fixtures")
llvm=/usr/lib/llvm-22/bin

work=$(mktemp -d)
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
trap 'wineserver --kill; wineserver --wait; rm -rf "$work"' EXIT
unset DISPLAY
mkdir "$WINEPREFIX"
wineserver --persistent
wine wineboot --init >"$work/log" 2>&1 || { cat "$work/log" >&2; exit 2; }
ln -s "$fixtures" "$WINEPREFIX/dosdevices/f:"

# Rust's standard library gets random numbers from a DLL that Windows 10 has and Wine 8 lacks.
random_dll=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
[[ -e $random_dll ]] || x86_64-w64-mingw32-gcc -shared -o "$random_dll" -xc - -ladvapi32 <<'SOURCE' || exit 2
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) { return RtlGenRandom(data, size); }
SOURCE

obundle() { timeout 120 wine "$exe" "$@"; }
exits() { local status=0; "${@:2}" || status=$?; ((status == $1)); }
host='host-x86_64-pc-windows-msvc' gfx906=hip-amdgcn-amd-amdhsa--gfx906 gfx908=hip-amdgcn-amd-amdhsa--gfx908
k906=$fixtures/amd/k906.co k908=$fixtures/amd/k908.co

# holds BUNDLE TARGET FILE: LLVM's bundler finds these bytes for that target.
holds() {
  timeout 60 "$llvm/clang-offload-bundler" -unbundle -type=o -input="$1" -targets="$2" -output=found
  cmp found "$3"
}

# Each check starts in an empty directory, which is $here to Windows.
readme_example() {
  install -D -t fixtures/amd "$k906"
  obundle --type=o --inputs=/dev/null,fixtures/amd/k906.co,fixtures/amd/k906.co --outputs=app.hipfb \
    --targets=host-x86_64-unknown-linux,hip-amdgcn-amd-amdhsa-gfx906,hip-amdgcn-amd-amdhsa-gfx906
  obundle list app.hipfb | grep gfx906
}

drive_letters_and_backslashes() {
  mkdir 'größe 1'
  obundle -type=o -targets="$host,$gfx906,$gfx908" -inputs='NUL,F:\amd\k906.co,F:/amd/k908.co' \
    -output="$here"'\größe 1\app.hipfb'
  holds 'größe 1/app.hipfb' "$gfx908" "$k908"
  obundle bundle -o "\\\\?\\$here\\b.hipfb" 'F:\amd\k906.co' 'gfx908=F:\amd\k908.co'
  obundle unbundle '.\b.hipfb' -t gfx906 -o - | cmp - "$k906"
}

response_files() {
  mkdir 'a b'
  printf '%s\r\n' -type=o "-targets=$host,$gfx906" -input=NUL '-input=F:\amd\k906.co' \
    "\"-output=$here\\a b\\new.hipfb\"" >utf8.rsp
  iconv -t UTF-16 utf8.rsp >utf16.rsp
  for file in utf8 utf16; do
    obundle "@$here\\$file.rsp"
    holds 'a b/new.hipfb' "$gfx906" "$k906"
    rm 'a b/new.hipfb'
  done
}

nul_as_input_and_output() {
  for nul in NUL nul '\\.\NUL' /dev/null; do
    obundle -type=o -targets="$host,$gfx906" -input="$nul" -input='F:\amd\k906.co' -output=app.hipfb
    holds app.hipfb "$gfx906" "$k906"
  done
  for nul in NUL '\\.\NUL'; do
    obundle -unbundle -type=o -targets="$host,$gfx906" -input=app.hipfb -output="$nul" -output=k.co
    cmp k.co "$k906"
  done
  [[ ! -e NUL ]]
}

coff_host_objects() {
  for object in h.obj bigobj.obj; do
    obundle -type=o -targets="$gfx908,$host" -input='F:\amd\k908.co' -input="F:\\amd\\$object" -output=fat.obj
    holds fat.obj "$gfx908" "$k908"
    obundle -unbundle -type=o -targets="$host,$gfx908" -input=fat.obj -output=host.obj -output=k.co
    cmp k.co "$k908"
    diff <("$llvm/llvm-nm" host.obj) <("$llvm/llvm-nm" "$fixtures/amd/$object")
  done
  obundle -unbundle -type=o -targets="$gfx908" -input='F:\amd\bundled.obj' -output=llvm.co
  cmp llvm.co "$k908"
}

archives() {
  obundle -unbundle -type=a -targets=hip-amdgcn-amd-amdhsa--gfx908 -input='F:\amd\thin.a' -output=device.a
  cmp <("$llvm/llvm-ar" p device.a) <("$llvm/llvm-ar" p "$fixtures/amd/expected/f.gfx908.a")
}

# Windows will not replace a file that is mapped. The size also brings in the writer threads.
output_is_also_an_input() {
  head -c 40M /dev/urandom >payload
  cp payload file
  for flag in -bundle-align=4096 -compress; do
    obundle -type=o "$flag" -targets="$host,$gfx906" -input=NUL -input=file -output=file
    holds file "$gfx906" payload
    obundle -unbundle -type=o -targets="$gfx906" -input=file -output=file
    cmp file payload
  done
  obundle bundle -o file gfx906=file
  holds file "$gfx906" payload
  cp "$fixtures/amd/h.obj" fat.obj
  obundle -type=o -targets="$gfx906,$host" -input=payload -input=fat.obj -output=fat.obj
  obundle -unbundle -type=o -targets="$host,$gfx906" -input=fat.obj -output=fat.obj -output=file
  cmp file payload
  [[ -z $(find . -name '.obundle*') ]]
}

missing_pipe_is_an_error() {
  exits 1 obundle -type=o -targets="$host,$gfx906" -input=NUL '-input=\\.\pipe\missing' -output=out
}

failure_keeps_the_old_output() {
  echo old >out
  exits 1 obundle -unbundle -type=o -targets="$gfx906" -input='F:\amd\bundled.obj' -output=out
  [[ $(<out) == old && $(ls -A) == out ]]
}

compressed_bundles() {
  obundle bundle --compress -o app.hipfb 'F:\amd\k906.co' 'F:\amd\k908.co'
  holds app.hipfb "$gfx908" "$k908"
  obundle unbundle 'F:\amd\m.hipfb' -o - | cmp - "$k908"
}

# More than is kept in memory, so both directions go through a temporary file.
large_pipes() {
  head -c 20M /dev/urandom >payload
  obundle bundle -o - gfx906=- <payload | obundle unbundle - -o - >copy
  cmp copy payload
}

extracted_names_are_portable() {
  obundle unbundle 'F:\amd\lib.a' 'F:\nvidia\multi.so' -o "$here\\new\\images"
  ls new/images/*gfx908*xnack* new/images/*sm_90a*
  [[ -z $(find new -name '*[:<>"|?*\\]*') ]]
}

list() {
  obundle list 'F:\amd\w.dll' | grep gfx1100
  # That library's fatbins hold filler.
  obundle list --json "F:\\" --exclude cuda.so | python3 -c 'import json, sys; assert len(json.load(sys.stdin)["images"]) > 100'
}

kernels() {
  obundle kernels 'F:\amd\dup.so' | grep -F 'demo::scale<float, 4>'
  obundle kernels 'F:\nvidia\w.dll' | grep sm_75
}

# As deep as the demangler goes, with the 1 MB main stack that Microsoft's linker would give it.
deeply_nested_name() {
  local depth name
  for depth in 20 40 60 80 120 250 500; do
    for name in "$(printf '1aI%.0s' $(seq $depth))i$(printf 'E%.0s' $(seq $depth))" \
      "X$(printf 'ng%.0s' $(seq $depth))Li1EE" "$(printf 'P%.0s' $(seq $depth))i"; do
      echo ".entry _Z1kI${name}Evv() { ret; }"
    done
  done | cat <(printf '.version 8.0\n.target sm_80\n.address_size 64\n') - >deep.ptx
  python3 - "$exe" <<'PYTHON'
import struct, sys
image = bytearray(open(sys.argv[1], "rb").read())
stack_reserve = struct.unpack_from("<I", image, 0x3C)[0] + 96
struct.pack_into("<Q", image, stack_reserve, 1 << 20)
open("small.exe", "wb").write(image)
PYTHON
  exe=small.exe obundle kernels --ptx --csv --demangle deep.ptx | grep -F 'k<a<a<a<'
}

check() {
  obundle check --gpu gfx1100 'F:\amd\w.dll'
  exits 1 obundle check --gpu MI100 'F:\amd\w.dll'
  exits 1 obundle check --no-spills 'F:\amd\k908.co'
}

size() {
  obundle size --by kernel --html "$here\\size.html" 'F:\amd\comp.so' | grep spill
  grep spill size.html
}

diff_releases() { exits 1 obundle diff --fail-on-regression 'F:\amd\old.hipfb' 'F:\amd\new.hipfb'; }

verify() {
  obundle verify 'F:\amd\comp.so' 'F:\nvidia\multi.so'
  head -c -9 "$fixtures/amd/m.hipfb" >cut.hipfb
  exits 1 obundle verify cut.hipfb
}

prune() {
  for file in two.so lib.a; do
    obundle prune "F:\\amd\\$file" --keep gfx1100 -o "$here\\$file"
    obundle verify "$file"
    obundle check --gpu gfx1100 "$file"
    exits 1 obundle check --gpu gfx908:xnack- "$file"
  done
}

shrink() {
  mkdir -p 'a b/lib'
  cp "$fixtures"/amd/{two.so,lib.a,w.dll} "$fixtures/nvidia/multi.so" 'a b/lib'
  # Stored, since a deflated wheel of such small files would grow and be left alone.
  (cd 'a b' && python3 -c 'import sys, zipfile
with zipfile.ZipFile("../a.whl", "w") as wheel:
    for name in sys.argv[1:]: wheel.write(name)' lib/*)
  obundle shrink "$here\\a b" -o "$here\\small"
  obundle shrink a.whl --in-place
  obundle shrink 'a b' --in-place
  diff -r 'a b' small
  python3 -m zipfile --extract a.whl unpacked
  diff -r unpacked small
  for file in two.so lib.a w.dll; do
    (($(stat -c %s "small/lib/$file") < $(stat -c %s "$fixtures/amd/$file")))
    obundle diff --exit-code "F:\\amd\\$file" "small\\lib\\$file"
  done
}

replace() {
  obundle replace 'F:\amd\old.hipfb' -t gfx906 --with 'F:\amd\k906.co' -o new.hipfb
  obundle unbundle new.hipfb -t gfx906 -o - | cmp - "$k906"
}

packager() {
  cp "$exe" llvm-offload-binary.exe
  wine llvm-offload-binary.exe -o packed \
    '--image=file=F:\amd\k908.co,triple=amdgcn-amd-amdhsa,arch=gfx908,kind=hip'
  "$llvm/llvm-offload-binary" packed --image=file=k.co,arch=gfx908
  cmp k.co "$k908"
}

package_files_and_baselines() {
  tar -czf a.tar.gz -C "$fixtures" amd/two.so
  obundle check --by package --gpu gfx1100 "$here\\a.tar.gz"
  obundle kernels --json 'F:\amd\old.hipfb' >old.json
  exits 1 obundle diff --fail-on-regression old.json 'F:\amd\new.hipfb'
}

doctor() {
  mkdir -p rocm/amdgcn/bitcode rocm/bin
  touch rocm/amdgcn/bitcode/{ocml,ockl}.bc
  HIP_PATH=$here\\rocm obundle doctor --json >report || true
  python3 -c 'import json, sys
assert sys.argv[1] in [install["bitcode_dir"] for install in json.load(sys.stdin)["installs"]]' \
    "$here\\rocm\\amdgcn\\bitcode" <report
}

shim_and_undo() {
  local shim=bin/clang-offload-bundler.exe
  obundle shim "$here\\bin" | grep -F -- "-B$here\\bin"
  wine "$shim" --version | grep '^clang-offload-bundler version'
  obundle shim bin # over itself, as after an upgrade
  obundle shim --undo bin
  [[ -z $(ls -A bin) ]]
  head -c 1M /dev/urandom | tee original >"$shim"
  exits 2 obundle shim bin
  obundle shim --force bin
  cmp "$shim" "$exe"
  obundle shim --undo bin
  cmp "$shim" original
}

passed=0 failed=0
for name in readme_example drive_letters_and_backslashes response_files nul_as_input_and_output \
  coff_host_objects archives output_is_also_an_input missing_pipe_is_an_error \
  failure_keeps_the_old_output compressed_bundles large_pipes extracted_names_are_portable list \
  kernels deeply_nested_name check size diff_releases verify prune shrink replace packager \
  package_files_and_baselines doctor shim_and_undo; do
  here="C:\\$name"
  mkdir "$WINEPREFIX/drive_c/$name"
  # Not part of the `if`, which would turn off `set -e`.
  (set -ex -o pipefail; cd "$WINEPREFIX/drive_c/$name"; "$name") >"$work/log" 2>&1 </dev/null
  status=$?
  if ((status == 0)); then
    ((++passed))
    echo "ok   $name"
  else
    ((++failed))
    echo "FAIL $name: $(tail -n 8 "$work/log" | cut -c -200)"
  fi
done
echo "$passed passed, $failed failed"
((failed == 0))
