#!/usr/bin/env bash
# Installs what the checks and fixtures/build.sh need, on Debian 12 with micromamba. Safe to run again.
#
#   checks/install.sh            the tools and a few small libraries
#   checks/install.sh --full     also the large libraries (6 GB)
#   checks/install.sh --cross    also the compilers for Windows and aarch64, and Wine
#
# Everything but the Debian packages goes under $OBUNDLE_CHECKS_CACHE:
#
#   venv/              ruff, mypy and cubloaty
#   packaging/         skopeo, crane, conda and uv
#   maturin/           the wheel builder, with zig
#   cuda13/            nvcc, ptxas, nvlink, cuobjdump (in nvidia/cu13/bin) and the headers
#   cuda12/, cuda11/   older ptxas
#   wheels/NAME/       one wheel, as published
#   unpacked/NAME/     its contents
#   packages/NAME/     one .deb or .conda file, as published
#   conda/NAME/        what is published on conda-forge only
set -euo pipefail

full=false cross=false
case "${1-}" in
  "") ;;
  --full) full=true ;;
  --cross) cross=true ;;
  *) echo "usage: $0 [--full | --cross]" >&2; exit 2 ;;
esac

cache=${OBUNDLE_CHECKS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/obundle-checks}
mkdir -p "$cache"
cd "$cache"
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

debian() {
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=600 "${missing[@]}"
}

# once DIR COMMAND...: makes DIR afresh, unless this same command has already finished there.
once() {
  local dir=$1
  shift
  [[ -f $dir/.installed && $(<"$dir/.installed") == "$*" ]] && return
  echo "installing $dir"
  rm -rf "$dir"
  "$@"
  echo "$*" >"$dir/.installed"
}

make_venv() {
  python3 -m venv "$1"
  "$1/bin/pip" install -q "${@:2}"
}

tools() {
  local dir=$1
  shift
  once "$dir" venv/bin/pip install -q --no-deps --target "$dir" "$@"
}

# The libraries are only read, so the Python version is fixed: every machine gets the same files.
fetch_wheel() {
  local name=$1 requirement=$2 platforms=(--platform "${3-}")
  if [[ -z ${3-} ]]; then
    platforms=(--platform manylinux2014_x86_64)
    for glibc in {18..39}; do platforms+=(--platform "manylinux_2_${glibc}_x86_64"); done
  fi
  rm -rf "wheels/$name"
  venv/bin/pip download -q --no-deps --only-binary=:all: --python-version 3.12 \
    "${platforms[@]}" --dest "wheels/$name" "$requirement"
  python3 -m zipfile --extract "wheels/$name"/*.whl "unpacked/$name"
}

wheel() { once "unpacked/$1" fetch_wheel "$@"; }

conda() { once "conda/$1" micromamba create -qy --no-deps -c conda-forge -p "./conda/$1" "$1=$2"; }

fetch_deb() { mkdir -p "packages/$1" && (cd "packages/$1" && apt-get download -qq "$1"); }

fetch_conda() {
  CONDA_PKGS_DIRS=$PWD/packages/$1 \
    micromamba create -qy --download-only --no-deps -c conda-forge -p "./packages/$1/empty" "$1=$2"
}

debian clang-22 clang-tools-22 lld-22 llvm-22 llvm-22-tools clang-19 clang-tools-19 \
  clang-15 lld-15 hipcc libamdhip64-dev libamd-comgr-dev rocm-device-libs librocrand1 \
  binutils chromium cmake g++ make python3-venv shellcheck strace time zstd xz-utils bzip2 \
  mold patchelf elfutils unzip qemu-user binutils-aarch64-linux-gnu libc6-dev-arm64-cross \
  libgcc-12-dev-arm64-cross umoci pigz

once venv make_venv venv ruff==0.17.8 mypy==2.5.0 cubloaty==0.2.0b1
# Newer auditwheels refuse the patchelf of Debian 12.
once maturin make_venv maturin maturin==1.16.0 ziglang==0.17.1 auditwheel==6.4.2

tools cuda13 nvidia-cuda-nvcc==13.5.37 nvidia-cuda-crt==13.5.79 nvidia-nvvm==13.5.79 \
  nvidia-cuda-runtime==13.5.76 nvidia-cuda-cccl==13.3.5.0.6 nvidia-cuda-cuobjdump==13.5.76 \
  nvidia-cuda-nvdisasm==13.5.76
tools cuda12 nvidia-cuda-nvcc-cu12==12.9.86
tools cuda11 nvidia-cuda-nvcc-cu11==11.8.89
chmod +x cuda1[12]/nvidia/cuda_nvcc/bin/ptxas

wheel jax-rocm7-plugin jax-rocm7-plugin==0.12.1
wheel jax-rocm10-plugin jax-rocm10-plugin==0.12.1.post1
wheel jax-rocm60-plugin jax-rocm60-plugin==0.5.0
wheel nvjpeg-cu11 nvidia-nvjpeg-cu11==11.9.0.86
wheel nvjpeg-cu12 nvidia-nvjpeg-cu12==12.4.0.76
wheel nvjpeg-cu12-windows nvidia-nvjpeg-cu12==12.4.0.76 win_amd64
wheel nvjpeg nvidia-nvjpeg==13.3.2.43
wheel onemkl-sycl onemkl-sycl-datafitting==2026.2.0
wheel cuda-runtime nvidia-cuda-runtime==13.5.76
once packages/librocrand1 fetch_deb librocrand1
once packages/libnvjpeg fetch_conda libnvjpeg 12.3.5.92
once packaging micromamba create -qy -c conda-forge -p ./packaging skopeo crane conda uv

if $full; then
  debian librocsparse0
  wheel cusparse nvidia-cusparse==12.9.8.2
  wheel jax-rocm7-pjrt jax-rocm7-pjrt==0.12.0
  wheel hip-quant-windows hip-quant==2.2.4.post215 win_amd64
  wheel cupy-rocm cupy-rocm-7-0==14.2.0
  wheel curand-cu12 nvidia-curand-cu12==10.3.10.19
  wheel curand nvidia-curand==10.4.5.76
  wheel cublas nvidia-cublas==13.11.0.59
  wheel cufft nvidia-cufft==12.5.0.65
  wheel onnxruntime-rocm onnxruntime-rocm==1.22.2.post3
  wheel nccl-cu12 nvidia-nccl-cu12==2.32.7
  wheel amd-aiter amd-aiter==0.1.7.post2.dev18
  wheel cupy-rocm-4-3 cupy-rocm-4-3==13.3.0
  conda libnvjpeg-static 12.3.5.92
  once packages/libnvjpeg-static fetch_conda libnvjpeg-static 12.3.5.92
fi

if $cross; then
  debian gcc-mingw-w64-x86-64-win32 wine wine64 gcc-aarch64-linux-gnu
  rustup target add x86_64-pc-windows-gnu aarch64-unknown-linux-gnu
fi

echo "ready: $cache"
