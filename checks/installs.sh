#!/usr/bin/env bash
# Installs obundle in each way that docs/install.md offers, and runs the README's first example with
# it outside the checkout.
#
#   checks/installs.sh [--quick] [ROUTE...]      routes: static wheel pip crates git aarch64
#
# --quick builds without optimisation, which leaves the packaging the same. The git and pip routes
# install the last commit; the others take the working tree. aarch64 runs only if it is named, and
# needs `checks/install.sh --cross`.
set -u
root=$(realpath "$(dirname "$0")/..")
cache=${OBUNDLE_CHECKS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/obundle-checks}
if [[ ${1-} == --quick ]]; then
  export CARGO_PROFILE_RELEASE_{OPT_LEVEL=0,LTO=off,CODEGEN_UNITS=16}
  shift
fi
(($#)) || set -- static wheel pip crates git
for route; do
  [[ $route =~ ^(static|wheel|pip|crates|git|aarch64)$ ]] ||
    { echo "usage: $0 [--quick] [static|wheel|pip|crates|git|aarch64]..." >&2; exit 2; }
done

# One directory for all routes, so that they share the dependencies. It is not the usual one, where
# these builds would replace release/obundle.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}/installs")
export CARGO_TARGET_DIR PIP_DISABLE_PIP_VERSION_CHECK=1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# example COMMAND...: the command stands for `obundle`.
example() {
  rm -f app.hipfb
  install -D -t fixtures/amd "$root/fixtures/amd/k906.co"
  "$@" --type=o --inputs=/dev/null,fixtures/amd/k906.co,fixtures/amd/k906.co --outputs=app.hipfb \
    --targets=host-x86_64-unknown-linux,hip-amdgcn-amd-amdhsa-gfx906,hip-amdgcn-amd-amdhsa-gfx906
  "$@" list app.hipfb | grep gfx906
  "$@" unbundle app.hipfb --target gfx906 -o - | cmp - fixtures/amd/k906.co
}

is_static() { [[ $(readelf --program-headers --dynamic "$1") != *@(INTERP|NEEDED)* ]]; }

# Runs ./obundle with nothing around it: no libraries, no /proc, no /tmp.
in_empty_root() {
  local as_root=()
  ((EUID == 0)) || as_root=(unshare --map-root-user)
  env -i "${as_root[@]}" /usr/sbin/chroot . /obundle "$@"
}

# Imitates CentOS 7's Linux 3.10, by refusing the later system calls that glibc and Rust try.
as_on_linux_3_10() {
  local calls=clone3,statx,rseq,getrandom,copy_file_range,faccessat2,renameat2,memfd_create
  calls+=,openat2,close_range,membarrier,preadv2,pwritev2,sched_getattr,futex_waitv
  strace -f -o trace -e "inject=$calls:error=ENOSYS" ./obundle "$@"
}

with_maturin() { PATH=$cache/maturin/bin:$PATH "$@"; }

# The module's tests, and the recipes of docs/python.md, each on an input that passes and one that fails.
python_tests() {
  local crate=$root/crates/obundle-python
  local pytest=(venv/bin/python -B -m pytest -q -p no:cacheprovider)
  venv/bin/pip install -q pytest==9.2.0
  "${pytest[@]}" "$crate/tests"
  "$cache/venv/bin/mypy" --strict --python-executable venv/bin/python "$crate/recipes"

  KERNELS=$root/fixtures/amd/dup.so "${pytest[@]}" "$crate/recipes"
  KERNELS=$root/fixtures/amd/two.so "${pytest[@]}" "$crate/recipes" >report && return 1
  grep -F '<Kernel "spill"' report

  mkdir -p demo/demo demo/demo-1.dist-info
  cp "$cache/unpacked/nvjpeg-cu12/nvidia/nvjpeg/lib/libnvjpeg.so.12" demo/demo/libdemo.so
  printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >demo/demo-1.dist-info/METADATA
  printf 'Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n' >demo/demo-1.dist-info/WHEEL
  (cd demo && printf '%s,,\n' demo/libdemo.so demo-1.dist-info/{METADATA,WHEEL,RECORD} \
    >demo-1.dist-info/RECORD && python3 -m zipfile --create ../demo-1-py3-none-linux_x86_64.whl ./*)
  with_maturin auditwheel repair demo-1-*.whl -w repaired
  venv/bin/python "$crate/recipes/shrink_wheel.py" repaired/*.whl bad H100 gfx942 && return 1
  [[ -z $(ls bad) ]]
  venv/bin/python "$crate/recipes/shrink_wheel.py" repaired/*.whl wheelhouse T4 H100 --driver 550
  venv/bin/pip install --no-index wheelhouse/*.whl
  (($(stat -c %s venv/lib/*/site-packages/demo/libdemo.so) < $(stat -c %s demo/demo/libdemo.so)))
}

route_static() {
  "$root/packaging/static.sh" dist
  tar -xf dist/obundle-*-linux.tar.gz --strip-components=1
  ls LICENSE-{APACHE,MIT,THIRD-PARTY} man/man1/obundle{,-list}.1 completions/{obundle.bash,obundle.fish,_obundle}
  bash -n completions/obundle.bash
  is_static obundle
  example env -i ./obundle

  example as_on_linux_3_10
  # Large enough to start threads.
  truncate --size 32M large.co
  as_on_linux_3_10 bundle --compress -o large.hipfb gfx906=large.co
  as_on_linux_3_10 unbundle large.hipfb -o - | cmp - large.co

  mkdir -p empty/dev
  cp obundle empty
  cd empty
  touch dev/null
  example in_empty_root
}

route_wheel() {
  with_maturin "$root/packaging/wheel.sh" dist
  python3 -m venv venv
  venv/bin/pip install --no-index dist/obundle-*manylinux2014*.whl
  ls venv/lib/*/site-packages/obundle-*.dist-info/licenses/LICENSE-{APACHE,MIT,THIRD-PARTY}
  is_static venv/bin/obundle
  example venv/bin/obundle
  python_tests
  # The shim must copy the program, and not some launcher.
  venv/bin/obundle shim shim
  rm -r venv
  env -i shim/clang-offload-bundler --version | grep obundle
}

route_pip() {
  # pip's clone has new dates, so only the dependencies are shared with the other routes.
  python3 -m venv venv
  venv/bin/pip install "git+file://$root@$(git -C "$root" rev-parse HEAD)"
  example venv/bin/obundle
  venv/bin/python -c 'import obundle; next(obundle.kernels("app.hipfb"))'
}

# Each main job must print and write the same under qemu as the program for this machine.
route_aarch64() {
  local arch job
  for arch in x86_64 aarch64; do
    "$root/packaging/static.sh" dist $arch
    mkdir $arch
    tar -xf dist/obundle-*-$arch-linux.tar.gz -C $arch --strip-components=1 --wildcards '*/obundle'
    is_static $arch/obundle
    (
      cd $arch
      mv obundle ../obundle-$arch
      local program=("qemu-$arch" "../obundle-$arch")
      example "${program[@]}" 2>/dev/null >/dev/null
      cp -r "$root"/fixtures/{amd/{two.so,comp.so,lib.a,w.dll},nvidia/multi.so,linked/aarch64.so} fixtures
      for job in list kernels 'size --by kernel' verify 'unbundle -o images' \
        'check --gpu gfx908,H100 --by package --allow-partial' 'shrink -o small' \
        'prune --keep gfx1100,H100 --compress -o slim' 'diff small'; do
        # shellcheck disable=SC2086 # a job is several words
        "${program[@]}" $job fixtures --json >>printed || echo "$job: status $?" >>printed
      done
      ls small/two.so slim/multi.so images/*.cubin
    )
  done
  diff -r x86_64 aarch64
  with_maturin "$root/packaging/wheel.sh" dist aarch64
  python3 -m zipfile --extract dist/obundle-*abi3*manylinux2014_aarch64*.whl wheel
  readelf --file-header wheel/obundle/_native.abi3.so | grep AArch64
  cmp wheel/*.data/scripts/obundle obundle-aarch64
}

route_crates() {
  local crate patches=()
  rm -f "$CARGO_TARGET_DIR"/package/*.crate
  cargo package --manifest-path "$root/Cargo.toml" --locked --allow-dirty --no-verify
  for crate in obundle obundle-core offload-bundle gpu-code-object; do
    mkdir "$crate"
    tar -xf "$CARGO_TARGET_DIR/package/$crate"-[0-9]*.crate -C "$crate" --strip-components=1 --touch
    [[ $crate == obundle ]] || patches+=(--config "patch.crates-io.$crate.path='$PWD/$crate'")
  done
  # The packaged libraries stand in for published ones. That changes the lock file, but no version.
  cargo fetch --manifest-path obundle/Cargo.toml "${patches[@]}"
  cargo install --path obundle --locked --root . "${patches[@]}"
  example bin/obundle
}

route_git() {
  # Cargo never looks for changes in a git source, and would install what an earlier run built.
  cargo clean --manifest-path "$root/Cargo.toml" --release \
    -p obundle -p obundle-core -p offload-bundle -p gpu-code-object
  cargo install --git "file://$root" --rev "$(git -C "$root" rev-parse HEAD)" --locked --root . obundle
  example bin/obundle
}

passed=0 failed=0
for route; do
  SECONDS=0
  # Not part of the `if`, which would turn off `set -e`.
  (set -e -o pipefail; cd "$(mktemp -dp "$work")"; "route_$route") >"$work/log" 2>&1
  status=$?
  if ((status == 0)); then
    ((++passed))
    echo "ok   $route (${SECONDS}s)"
  else
    ((++failed))
    echo "FAIL $route: $(tail -n 20 "$work/log")"
  fi
done
echo "$passed passed, $failed failed"
((failed == 0))
