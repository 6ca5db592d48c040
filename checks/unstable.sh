#!/usr/bin/env bash
# Unpacks packages of Debian's unstable suite into DIR, and keeps them in DIR.debs. The suite is
# read with an apt state of its own, so nothing is installed on the machine.
#
#   unstable.sh [--with-dependencies] DIR PACKAGE...
set -euo pipefail

with_dependencies=false
[[ $1 != --with-dependencies ]] || { with_dependencies=true && shift; }
dir=$(realpath -m "$1")
packages=("${@:2}")

state=$(mktemp -d)
trap 'rm -rf "$state" "$dir.unfinished"' EXIT
mkdir -p "$state"/{lists/partial,cache,empty} "$dir.debs"
touch "$state/status"
# shellcheck disable=SC2016 # apt expands the field.
mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -v security | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" \
  >"$state/sources.list"

apt() {
  apt-get -qq -o "Dir::Etc::sourcelist=$state/sources.list" -o "Dir::Etc::sourceparts=$state/empty" \
    -o "Dir::Cache=$state/cache" -o "Dir::State::lists=$state/lists" \
    -o "Dir::State::status=$state/status" -o "APT::Sandbox::User=$(id -un)" "$@"
}

apt update
if $with_dependencies; then
  plan=$(apt -s --no-install-recommends install "${packages[@]}")
  mapfile -t packages < <(awk '/^Inst/ {print $2}' <<<"$plan")
fi
(cd "$dir.debs" && apt download "${packages[@]}")
for package in "$dir.debs"/*.deb; do dpkg-deb -x "$package" "$dir.unfinished"; done
mv -T "$dir.unfinished" "$dir"
