#!/usr/bin/env bash
# Runs the commands in docs/recipes.md as they are written, and traces which bundler they start.
#
#   checks/recipes.sh OBUNDLE
set -u
(($# == 1)) || { echo "usage: $0 OBUNDLE" >&2; exit 2; }
obundle=$(realpath -e "$1") || exit 2
root=$(realpath "$(dirname "$0")/..")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset COMPILER_PATH ROCM_PATH HIP_PATH HIPFLAGS
mkdir "$work/bin"
ln -s "$obundle" "$work/bin/obundle"
# Debian's HIP headers and device libraries are too old for clang 22.
clang++() { /usr/lib/llvm-22/bin/clang++ -nogpuinc -nogpulib "$@"; }
export -f clang++
export PATH=$work/bin:/usr/bin:/bin TMPDIR=$work

cat >"$work/kernels.hip" <<'SOURCE'
#if __clang_major__ == 15
#include <hip/hip_runtime.h>
#else
#define __global__ __attribute__((global))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#endif
#ifdef SPILL
__attribute__((amdgpu_num_vgpr(24)))
#endif
__global__ void reverse(volatile float *p) {
  float v[64];
  _Pragma("unroll") for (int i = 0; i < 64; i++) v[i] = p[i];
  _Pragma("unroll") for (int i = 0; i < 64; i++) p[i] = v[63 - i];
}
SOURCE

# block HEADING [N]: the Nth block of commands under that heading.
block() {
  awk -v heading="## $1" -v wanted="${2:-1}" '
    /^## / { here = $0 == heading }
    /^```$/ { inside = 0 }
    inside { print; found = 1 }
    here && /^```sh$/ { inside = ++count == wanted }
    END { exit !found }' "$root/docs/recipes.md"
}

recipe() { block "$@" >recipe.sh && bash -eu recipe.sh; }

# traced COMMAND...: succeeds if the command does, it starts a bundler or packager, and each is obundle.
# `obundle shim` asks the real one for its --help, which is no part of a build.
traced() {
  local bundler count=0
  strace -f --seccomp-bpf -o trace -e trace=execve -e status=successful "$@" || return
  while read -r bundler; do
    cmp -s "$bundler" "$obundle" || { echo "$bundler ran, and is not obundle"; return 1; }
    ((++count))
  done < <(sed -En '/"--help"\]/d; s/.*execve\("([^"]*offload-(bundler|packager|binary)[^"/]*)".*/\1/p' trace)
  ((count)) || { echo "no bundler ran"; return 1; }
}

traced_recipe() { block "$@" >recipe.sh && traced bash -eu recipe.sh; }
has_the_kernel() { obundle kernels --target gfx90a "$1" | grep reverse; }
builds() { traced_recipe "$1" && has_the_kernel kernels.o; }

with_clang() { builds clang; }
with_hipcc() { builds hipcc; }
with_environment() { builds Environment; }
with_new_driver() { builds 'New offload driver'; }

# Also shows that the tracing can tell the bundlers apart.
path_is_not_enough() {
  obundle shim shim &&
    PATH=$PWD/shim:$PATH traced bash -c 'clang++ --offload-arch=gfx90a -c kernels.hip' |
    grep 'is not obundle'
}

with_cmake() {
  # CMake 3.25 looks for HIP's files where AMD puts them, and Debian has them elsewhere.
  mkdir -p rocm/lib/cmake/hip-lang
  cat >rocm/lib/cmake/hip-lang/hip-lang-config.cmake <<'CMAKE'
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
include(/usr/lib/x86_64-linux-gnu/cmake/hip-lang/hip-lang-config.cmake)
CMAKE
  cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.21)
set(CMAKE_HIP_COMPILER_ROCM_ROOT ${CMAKE_SOURCE_DIR}/rocm)
project(kernels CXX HIP)
add_library(kernels SHARED kernels.hip)
CMAKE
  export HIPCXX=/usr/lib/llvm-15/bin/clang++ ROCM_PATH=/usr
  eval "$(obundle doctor --env)"
  traced_recipe CMake && has_the_kernel build/libkernels.so
}

at_a_fixed_path() {
  export ROCM_PATH=$PWD/rocm
  local original=/usr/lib/llvm-19/bin/clang-offload-bundler bin=$ROCM_PATH/llvm/bin
  mkdir -p "$bin" && cp "$original" "$bin" && ln -s /usr/lib/llvm-22/bin/llvm-objcopy "$bin" &&
    cp "$root/fixtures/amd/k906.co" . &&
    recipe 'Fixed path' 2 2>&1 | grep -i duplicate &&
    ! obundle shim "$bin" && cmp "$original" "$bin/clang-offload-bundler" &&
    recipe 'Fixed path' 1 && traced_recipe 'Fixed path' 2 &&
    obundle unbundle app.hipfb --target gfx906 -o - | cmp - k906.co &&
    recipe 'Fixed path' 1 && # as after an upgrade, which must not lose the original
    recipe 'Fixed path' 3 && cmp "$original" "$bin/clang-offload-bundler" &&
    [[ ! -e $bin/clang-offload-bundler.orig ]]
}

# The new driver's other way in, on a copy of the programs that find each other by directory.
new_driver_at_a_fixed_path() {
  export ROCM_PATH=$PWD/rocm
  local llvm=/usr/lib/llvm-22 bin=$ROCM_PATH/llvm/bin
  mkdir -p "$bin" && cp "$llvm"/bin/{clang,clang-linker-wrapper,clang-offload-bundler} "$bin" &&
    ln -s "$llvm"/bin/{lld,ld.lld,llvm-offload-binary} "$bin" && recipe 'Fixed path' 1 &&
    traced "$bin/clang" -nogpuinc -nogpulib --offload-new-driver --offload-arch=gfx90a -c kernels.hip &&
    has_the_kernel kernels.o
}

library() {
  mkdir -p "$1" && clang++ -O2 -fPIC -shared -no-hip-rt "${@:2}" kernels.hip -o "$1/libkernels.so"
}

# gate STATUSES FLAGS...: builds with these flags, and expects these statuses of `check` and `diff`.
gate() {
  local line statuses=()
  library release --offload-arch=gfx90a,gfx1100 && library build "${@:2}" || return
  while read -r line; do
    bash -c "$line"
    statuses+=($?)
  done < <(block 'CI gate')
  echo "statuses: ${statuses[*]}"
  [[ ${statuses[*]} == "$1" ]]
}

gate_passes_a_good_build() { gate '0 0' --offload-arch=gfx90a,gfx1100,gfx942; }
gate_stops_a_spill() { gate '1 1' --offload-arch=gfx90a,gfx1100 -DSPILL; }
gate_stops_a_lost_gpu() { gate '1 1' --offload-arch=gfx90a; }
gate_stops_a_host_only_build() { gate '0 1' -x c++ -Dglobal=used; }

baseline_is_accepted_and_updated() {
  local name='Committed baseline'
  library build --offload-arch=gfx90a,gfx1100 && recipe "$name" 1 && recipe "$name" 2 &&
    library build --offload-arch=gfx90a,gfx1100 -DSPILL || return
  recipe "$name" 2
  (($? == 1)) && recipe "$name" 3 && recipe "$name" 1 && recipe "$name" 2
}

passed=0 failed=0
for check in with_clang with_hipcc with_environment with_cmake with_new_driver path_is_not_enough \
  at_a_fixed_path new_driver_at_a_fixed_path gate_passes_a_good_build gate_stops_a_spill \
  gate_stops_a_lost_gpu gate_stops_a_host_only_build baseline_is_accepted_and_updated; do
  mkdir "$work/$check"
  if (cd "$work/$check" && cp ../kernels.hip . && HOME=$PWD "$check") >"$work/log" 2>&1; then
    ((++passed))
    echo "ok   $check"
  else
    ((++failed))
    echo "FAIL $check: $(tail -n 20 "$work/log" | cut -c -200)"
  fi
done
echo "$passed passed, $failed failed"
((failed == 0))
