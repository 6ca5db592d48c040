#!/usr/bin/env bash
# Fuzz each parser for a while, starting from the fixtures.
#
#   fuzz/run.sh SECONDS [TARGET...]      default: every file in fuzz/targets
#
# Needs `cargo install --locked cargo-fuzz`, a C++ compiler and Python; stable Rust will do. The
# corpus grows in fuzz/corpus, and an input that fails is saved in fuzz/artifacts. Turn those into tests.
set -euo pipefail
(($# >= 1)) || { echo "usage: $0 SECONDS [TARGET...]" >&2; exit 2; }
seconds=$1
shift
cd "$(dirname "$0")"
(($#)) || mapfile -t all < <(basename -s .rs targets/*.rs)
(($#)) || set -- "${all[@]}"
amd=../fixtures/amd nvidia=../fixtures/nvidia linked=../fixtures/linked

# Each argument is a seed. Backslash escapes count.
words() {
  local word count=0
  for word; do
    count=$((count + 1))
    printf '%b' "$word" >"$corpus/seed$count"
  done
}

# All of a file from the first occurrence of a byte pattern on.
from() {
  local offset
  offset=$(LC_ALL=C grep -obUaP "$1" "$2" | LC_ALL=C sed -n '1s/:.*//p')
  tail -c "+$((offset + 1))" "$2" >"$corpus/${2##*/}"
}

seed() {
  case $1 in
    amdgpu) cp "$amd"/*.co "$corpus" ;;
    archive) cp "$amd"/{f,thin,bsd}.a "$amd"/expected/*.a "$corpus" ;;
    binary) cp "$amd"/{new,cuid1,spv}.hipfb "$corpus" ;;
    coff) cp "$amd"/*.obj "$nvidia"/w.dll "$corpus" ;;
    compressed) cp "$amd"/m.hipfb "$corpus" && from CCOB "$amd"/c2.o ;;
    cubin) cp "$nvidia"/*.cubin "$corpus" ;;
    elf) cp "$amd"/{h,i386,ppc64,comdat,rdc15,rdc_old}.o "$amd"/{two.debug,v4.co} "$corpus" ;;
    elf_rewrite) cp "$linked"/{*.so,*.o,*fixed} "$corpus" ;;
    entry_id)
      words host-x86_64-unknown-linux host-x86_64-w64-mingw32- openmp-nvptx64-nvidia-cuda--sm_70 \
        'hip-amdgcn-amd-amdhsa-gfx906\nhipv4-amdgcn-amd-amdhsa--gfx906:sramecc+:xnack-' ;;
    fatbin) cp "$nvidia"/*.fatbin "$corpus" && python3 unusual_seeds.py "$1" "$corpus" ;;
    image_rewrite)
      words '\0\1\2\3ad\0\4\2\0\xff\6\7\x09\6x\xff\3\4\xff{"manifests":[@,{"digest":"sha256:1","annotations":{"vnd.docker.reference.digest":""}}]}' ;;
    names)
      words gfx908:sramecc+:xnack- gfx10-3-generic sm_90a compute_75 7.5 'RTX 2080' MI100 90008 \
        _ZN36_GLOBAL__N__1a2b3c4d_7_anon_cu_5e6f7a8b1kEv __nv_static_25__1a2b3c4d_4_k_cu__Z1kv ;;
    offload_binary)
      from '\x10\xff\x10\xad' "$nvidia"/clang.o && from '\x10\xff\x10\xad' "$amd"/rdc_new.o
      python3 unusual_seeds.py "$1" "$corpus" ;;
    packager_arguments) words '-o out --image=file=k.o,triple=t,feature=a,feature=b --archive=1 -- in' ;;
    packages) cp "$linked"/*.dll "$amd"/{sycl,sycl_mixed,openmp_bare}.so "$corpus" && python3 package_seeds.py "$corpus" ;;
    pe_rewrite) cp "$linked"/*.{dll,obj} "$nvidia"/w.dll "$corpus" ;;
    ptx) cp "$nvidia"/*.ptx "$nvidia"/expected/*.ptx "$corpus" ;;
    response_file) words '-type=o "-input=a b"\r\n-output=C:\\x\\"y' '\xff\xfe-\x00a\x00 \x00b\x00' ;;
    strip) cp "$linked"/{lld.so,emit-relocs.so,fixed} "$amd"/{debug.o,v5.co} ../fixtures/debug/* "$corpus" ;;
    tar_rewrite)
      words '\0\1\2\3\0\4\2\0\x09\6'
      for format in gnu pax v7; do
        tar -C "$amd" --format="$format" -cf "$corpus/$format.tar" new.hipfb text.s
      done ;;
    text) cp "$amd"/text.* "$corpus" ;;
    walk | rebuild)
      cp "$amd"/{m.hipfb,c2.o,rdc_new.o,bsd.a,kpack.so} "$nvidia"/{group.fatbin,hidden.o} "$corpus"
      python3 -m zipfile --create "$corpus"/inner.zip "$amd"/m.hipfb
      python3 -m zipfile --create "$corpus"/outer.zip "$corpus"/inner.zip "$nvidia"/size.fatbin ;;
    *) echo "unknown target $1" >&2; exit 2 ;;
  esac
}

passed=0 failed=0
for target; do
  corpus=corpus/$target
  mkdir -p "$corpus"
  seed "$target"
  # A zstd frame may ask for a window of 2 GiB, which is reserved but not touched.
  if cargo fuzz run --fuzz-dir . -s none "$target" -- -max_total_time="$seconds" -timeout=10 \
    -malloc_limit_mb=2100 >"$corpus.log" 2>&1; then
    echo "ok    $target: $(tail -n 1 "$corpus.log")"
    passed=$((passed + 1))
  else
    echo "FAIL  $target: see fuzz/$corpus.log"
    failed=$((failed + 1))
  fi
done
echo "$passed passed, $failed failed"
((failed == 0))
