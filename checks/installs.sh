#!/usr/bin/env bash
# Installs obundle in each way that docs/install.md offers, and runs the README's first example with
# it outside the checkout.
#
#   checks/installs.sh [--quick] [ROUTE...]      routes: static wheel crates git (default: all)
#
# --quick builds without optimisation, which leaves the packaging the same. The git route installs
# the last commit; the others take the working tree.
set -u
root=$(realpath "$(dirname "$0")/..")
cache=${OBUNDLE_CHECKS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/obundle-checks}
if [[ ${1-} == --quick ]]; then
  export CARGO_PROFILE_RELEASE_{OPT_LEVEL=0,LTO=off,CODEGEN_UNITS=16}
  shift
fi
(($#)) || set -- static wheel crates git
for route; do
  [[ $route =~ ^(static|wheel|crates|git)$ ]] ||
    { echo "usage: $0 [--quick] [static|wheel|crates|git]..." >&2; exit 2; }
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
  PATH=$PATH:$cache/maturin/bin "$root/packaging/wheel.sh" dist
  python3 -m venv venv
  venv/bin/pip install --no-index dist/obundle-*manylinux2014*.whl
  ls venv/lib/*/site-packages/obundle-*.dist-info/licenses/LICENSE-{APACHE,MIT,THIRD-PARTY}
  is_static venv/bin/obundle
  example venv/bin/obundle
  # The shim must copy the program, and not some launcher.
  venv/bin/obundle shim shim
  rm -r venv
  env -i shim/clang-offload-bundler --version | grep obundle
}

route_crates() {
  local crate patches=()
  rm -f "$CARGO_TARGET_DIR"/package/*.crate
  cargo package --manifest-path "$root/Cargo.toml" --workspace --locked --allow-dirty --no-verify
  for crate in obundle offload-bundle gpu-code-object; do
    mkdir "$crate"
    tar -xf "$CARGO_TARGET_DIR/package/$crate"-*.crate -C "$crate" --strip-components=1 --touch
    [[ $crate == obundle ]] || patches+=(--config "patch.crates-io.$crate.path='$PWD/$crate'")
  done
  # The packaged libraries stand in for published ones. That changes the lock file, but no version.
  cargo fetch --manifest-path obundle/Cargo.toml "${patches[@]}"
  cargo install --path obundle --locked --root . "${patches[@]}"
  example bin/obundle
}

route_git() {
  # Cargo never looks for changes in a git source, and would install what an earlier run built.
  cargo clean --manifest-path "$root/Cargo.toml" --release -p obundle -p offload-bundle -p gpu-code-object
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
