#!/usr/bin/env bash
# Holds obundle to the vendors' runtimes. --full adds ten times the random cases, all fixtures that a
# runtime can be asked about, and the large libraries, and takes about half an hour.
#
#   all.sh OBUNDLE [--full]
set -euo pipefail
obundle=$(realpath "$1")
cd "$(dirname "$0")"
fixtures=$(realpath ../../fixtures)
wheels=${OBUNDLE_CHECKS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/obundle-checks}/unpacked

# Prints only the rows with a fault.
compare() { ./compare.py "$obundle" --quiet "$@"; }

./selftest.sh "$fixtures" rocm-7.2 cuda-595
./answers.py --check "$fixtures"/runtimes/*.txt
if [[ ${2-} != --full ]]; then
  ./agree.py "$obundle" --cases 30
  compare --gpu gfx908 "$fixtures"/amd/{two.so,comp.so,gen.hipfb}
  compare --gpu sm_90 "$fixtures"/nvidia/{v11_sm_90.cubin,v12_sm_90a.ptx,lto.fatbin}
  exit
fi

./agree.py "$obundle" --cases 300
compare --gpu gfx906 --gpu gfx908 --gpu gfx1100 "$fixtures"/amd/{{two,comp,mixed,partial,lld,dup,rdc}.so,\
{a,c2,c3,only,new}.o,lib.a,{old,new,gen,spv,m}.hipfb,{v4,v5,v6,k908}.co}
compare --gpu sm_75 --gpu sm_90 --gpu sm_120 "$fixtures"/nvidia/{{multi,dup,partial}.so,multi.{o,a},\
{none,size,speed,ident,group,lto,v11_zstd}.fatbin}

large() { # GPU OLDEST FILE...
  compare --gpu "$1" "${@:3}"
  compare --gpu "$1" --oldest "$2" "${@:3}"
}
large gfx90a 6.2 /usr/lib/x86_64-linux-gnu/librocrand.so.1 \
  "$wheels"/onnxruntime-rocm/onnxruntime/capi/libonnxruntime_providers_rocm.so
large gfx90a 6.2 "$wheels"/jax-rocm{60,7}-plugin/*/_{linalg,prng}.so
large gfx942 7.0 "$wheels"/jax-rocm7-pjrt/jax_plugins/*/xla_rocm_plugin.so
large sm_90 550 "$wheels"/curand-cu12/nvidia/*/lib/libcurand.so.10 \
  "$wheels"/{nvjpeg,nvjpeg-cu12}/nvidia/*/lib/libnvjpeg.so.1? "$wheels"/nccl-cu12/nvidia/nccl/lib/libnccl.so.2
large sm_90 550 "$wheels"/curand/nvidia/*/lib/libcurand.so.10
