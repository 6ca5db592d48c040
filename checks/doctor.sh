#!/usr/bin/env bash
# Checks `obundle doctor` against the real clang 22, Debian's rocm-device-libs and NVIDIA's wheels.
#
#   checks/doctor.sh OBUNDLE
set -u
(($# == 1)) || { echo "usage: $0 OBUNDLE" >&2; exit 2; }
obundle=$(realpath -e "$1") || exit 2
sources=$(realpath "$(dirname "$0")/../fixtures/src")
cache=${OBUNDLE_CHECKS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/obundle-checks}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 2
unset ROCM_PATH ROCM_HOME HIP_PATH HIP_DEVICE_LIB_PATH DEVICE_LIB_PATH COMPILER_PATH \
  CUDA_HOME CUDA_PATH XLA_FLAGS CONDA_PREFIX VIRTUAL_ENV PYTHONPATH
PATH=/usr/bin:/bin

compile() { clang-22 -x hip -O2 --offload-arch=gfx908 -nogpuinc -c "$sources/k.hip" "$@" 2>&1; }
apply() { eval "$("$obundle" doctor --env)"; }

fails_without_help() { compile | grep 'cannot find ROCm device library;'; }

# Debian 12's bitcode predates clang 22's default code object version, which is another error.
gets_past_that_error() { apply && ! fails_without_help; }

compiles_with_the_advised_flag() {
  "$obundle" doctor | grep -e -mcode-object-version && apply && compile -mcode-object-version=5
}

mends_a_dead_variable() {
  export HIP_DEVICE_LIB_PATH=$work/gone ROCM_PATH=$work/gone
  ! compile -mcode-object-version=5 && apply && compile -mcode-object-version=5
}

leaves_nothing_to_set() { apply && [[ -z $("$obundle" doctor --env) ]]; }

names_the_bundler_that_clang_runs() {
  local bundler=$work/shim/clang-offload-bundler
  export COMPILER_PATH=$work/shim
  "$obundle" shim shim && compile -nogpulib -### | grep -F "$bundler" &&
    "$obundle" doctor | grep -A1 clang-22 | grep -F "$bundler (obundle)"
}

finds_cuda_from_pip() {
  export PYTHONPATH=$cache/cuda13
  apply && [[ -f $CUDA_HOME/nvvm/libdevice/libdevice.10.bc ]] &&
    nvcc -cubin -arch=sm_80 "$sources/k.cu"
}

passed=0 failed=0
for check in fails_without_help gets_past_that_error compiles_with_the_advised_flag \
  mends_a_dead_variable leaves_nothing_to_set names_the_bundler_that_clang_runs \
  finds_cuda_from_pip; do
  if ("$check") >log 2>&1; then
    ((++passed))
    echo "ok   $check"
  else
    ((++failed))
    echo "FAIL $check: $(tail -n 5 log)"
  fi
done
echo "$passed passed, $failed failed"
((failed == 0))
