#!/usr/bin/env bash
# Has skopeo, umoci, crane, dpkg, micromamba, conda and uv judge rewritten images and packages.
#
#   checks/images.sh OBUNDLE                  on Debian's rocRAND and NVIDIA's nvJPEG
#   checks/images.sh OBUNDLE --full STACKS    on the ROCm stack that checks/stacks.sh has put there
set -u
(($# >= 1)) || { echo "usage: $0 OBUNDLE [--full STACKS]" >&2; exit 2; }
obundle=$(realpath -e "$1") || exit 2
stacks=$(realpath "${3-.}")
checks=$(realpath "$(dirname "$0")")
cache=${OBUNDLE_CHECKS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/obundle-checks}
PATH=$PATH:$cache/packaging/bin
deb=$(echo "$cache"/packages/librocrand1/*.deb)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 2
export CONDA_PKGS_DIRS=$work/pkgs MAMBA_ROOT_PREFIX=$work/mamba UV_CACHE_DIR=$work/uv
export CONDA_REGISTER_ENVS=false

copy() { skopeo --insecure-policy copy -q "$@"; }
unpack() { umoci unpack --rootless --image "$1" "$2"; }
size() { du -sb "$1" | cut -f1; }
smaller() { (($(size "$1") < $(size "$2"))); }
timed() { /usr/bin/time -f "$1: %e s, %U s of CPU, %M kB" -ao "$work/figures" "${@:2}"; }

listing() { (cd "$1" && find . -mindepth 1 -printf '%p %y %m %n %l\n' | sort); }
same_trees() { diff -r --no-dereference "$1" "$2" && diff <(listing "$1") <(listing "$2"); }

# make_image TREE GZIP_LEVEL: `image` has three layers, with a hard link, a whiteout and an attribute.
make_image() {
  local library
  cp -al "$1" tree 2>/dev/null || { rm -rf tree && cp -a "$1" tree; }
  library=$(cd tree && find . -type f -name 'librocrand.so*')
  mkdir -p base/etc top/etc && echo old >base/etc/gone && echo new >base/etc/motd
  python3 -c 'import os; os.setxattr("base/etc/motd", "user.note", b"kept")'
  touch top/etc/.wh.gone && ln "tree/$library" tree/linked.so
  mkdir -p image/blobs/sha256
  for layer in base tree top; do
    tar -C $layer --sort=name --xattrs -c . | tee >(sha256sum >$layer.id) | pigz "-$2" >$layer.gz
  done
  wait
  python3 - <<'PYTHON'
import hashlib, json, os

def blob(kind: str, path: str) -> dict[str, object]:
    digest = hashlib.file_digest(open(path, "rb"), "sha256").hexdigest()
    size = os.path.getsize(path)
    os.rename(path, f"image/blobs/sha256/{digest}")
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": size}

def write(path: str, value: object) -> str:
    with open(path, "w") as file:
        json.dump(value, file)
    return path

names = ["base", "tree", "top"]
rootfs = {"type": "layers", "diff_ids": ["sha256:" + open(f"{it}.id").read(64) for it in names]}
config = {"architecture": "amd64", "os": "linux", "config": {"Entrypoint": ["/run"]}, "rootfs": rootfs}
layers = [blob("layer.v1.tar+gzip", f"{it}.gz") for it in names]
manifest = {"schemaVersion": 2, "config": blob("config.v1+json", write("json", config)), "layers": layers}
top = blob("manifest.v1+json", write("json", manifest))
top["annotations"] = {"org.opencontainers.image.ref.name": "1"}
write("image/index.json", {"schemaVersion": 2, "manifests": [top]})
write("image/oci-layout", {"imageLayoutVersion": "1.0.0"})
PYTHON
  mkdir expected && cp -a base/. expected && rm expected/etc/gone
}

# The files are those of a pruned directory, and the image is within 10% of one made of them.
an_image_is_pruned_as_its_files_are() {
  timed "image" "$obundle" prune image -o small "${options[@]}" &&
    unpack small:1 unpacked && layer=$(stat -c '%s %n' image/blobs/sha256/* | sort -n | tail -1) &&
    timed "tar x" tar -C expected -xzf "${layer#* }" &&
    timed "prune --in-place" "$obundle" prune --in-place expected "${options[@]}" &&
    timed "tar c | pigz" sh -c 'tar -C expected -c . | pigz >afresh.tar.gz' &&
    same_trees expected unpacked/rootfs && grep -q /run unpacked/config.json &&
    python3 -c 'import os; assert os.getxattr("unpacked/rootfs/etc/motd", "user.note") == b"kept"' &&
    echo "bytes: $(size image) before, $(size small) after, $(size afresh.tar.gz) afresh" >>figures &&
    (($(size small) * 10 <= $(size afresh.tar.gz) * 11))
}

it_beats_unpacking_and_packing_in_under_1_gb() {
  awk -F '[:,]' '/^image/ { own = $2 + 0; kb = $4 + 0; next } / s,/ { rest += $2 }
    END { exit !(own && own <= rest && kb * 1024 < 1e9) }' figures
}

crane_validates_it() { copy oci:small:1 docker-archive:small.tar:app:1 && crane validate --tarball small.tar; }

rocblas_finds_its_kernels() { AMD_COMGR_CACHE=0 "$checks/runtimes/rocblas.py" unpacked/rootfs gfx1100; }

# round_trip TRANSPORT NAME [SKOPEO_OPTION...]. The way through a docker-archive checks the diff IDs.
round_trip() {
  rm -rf in out out.tar back again
  copy "${@:3}" oci:image:1 "$1:in:$2" && "$obundle" prune in -o out "${options[@]}" &&
    smaller out in && copy "$1:out:$2" docker-archive:out.tar:app:1 &&
    crane validate --tarball out.tar && copy docker-archive:out.tar oci:back:1 &&
    unpack back:1 again && same_trees expected again/rootfs
}
a_docker_archive() { round_trip docker-archive app:1 && crane validate --tarball out; }
an_oci_archive() { round_trip oci-archive 1; }
zstd_layers() { round_trip oci 1 --dest-compress-format zstd:chunked --dest-force-compress-format; }

# block LANGUAGE: that of the recipes for images.
block() { sed -n '/^## Container images/,/^## CI/p' "$checks/../docs/recipes.md" | sed -n "/^\`\`\`$1/,/^\`\`\`\$/{/^\`/!p}"; }
obundle() { "$obundle" "$@"; }

the_commands_of_the_dockerfile() {
  mkdir build && cd build && echo "$cache"/wheels/nvjpeg-cu12/*.whl >requirements.txt &&
    eval "$(block dockerfile | tail -n +2)" && smaller app "$cache/unpacked/nvjpeg-cu12"
}

a_registry_round_trip() {
  local server port status
  crane registry serve --address 127.0.0.1:0 2>registry.log &
  server=$!
  for _ in {1..50}; do
    port=$(sed -n 's/.*serving on port \([0-9]*\).*/\1/p' registry.log)
    [[ -n $port ]] && break
    sleep 0.1
  done
  copy --dest-tls-verify=false oci:image:1 "docker://127.0.0.1:$port/app:1" &&
    crane pull "127.0.0.1:$port/app:1" pulled.tar &&
    "$obundle" prune --in-place pulled.tar "${options[@]}" && crane validate --tarball pulled.tar &&
    crane push pulled.tar "127.0.0.1:$port/app:small" &&
    crane validate --remote "127.0.0.1:$port/app:small" && mkdir recipe && cd recipe &&
    export IMAGE=127.0.0.1:$port/app:1 && eval "$(block sh)" && smaller image ../image &&
    crane validate --remote "$IMAGE-gfx1030"
  status=$?
  kill "$server"
  return "$status"
}

install_deb() {
  mkdir -p "$2"/var/lib/dpkg/{info,updates} && touch "$2"/var/lib/dpkg/status &&
    dpkg --root="$2" --force-depends,not-root --no-triggers --log=/dev/null -i "$1"
}
dpkg_finds_no_fault() { [[ -z $(dpkg --root="$1" --verify 2>&1 | tee /dev/stderr) ]]; }

dpkg_installs_a_rewritten_package() {
  "$obundle" prune "$deb" -o small.deb "${options[@]}" && smaller small.deb "$deb" &&
    install_deb small.deb new && dpkg_finds_no_fault new &&
    (($(dpkg-deb -f small.deb Installed-Size) < $(dpkg-deb -f "$deb" Installed-Size)))
}

dpkg_verifies_a_pruned_system() {
  install_deb "$deb" system && "$obundle" prune --in-place system/usr "${options[@]}" &&
    dpkg_finds_no_fault system && diff -r new/usr system/usr
}

create() {
  printf '@EXPLICIT\nfile://%s#%s\n' "$1" "$(md5sum <"$1" | cut -c -32)" >explicit.txt &&
    micromamba create -qy --offline --safety-checks enabled --extra-safety-checks -p "$work/$2" -f explicit.txt
}
conda_finds_no_fault() {
  conda doctor -p "$work/$1" altered-files missing-files | tee doctor.log &&
    grep -q 'no packages with altered files' doctor.log && grep -q 'no packages with missing files' doctor.log
}

micromamba_installs_rewritten_packages() {
  local old name
  old=$(find "$cache/packages/libnvjpeg" -name '*.conda') && name=$(basename "$old" .conda) &&
    mkdir conda && "$obundle" prune "$old" --keep sm_80 -o "conda/$name.conda" &&
    smaller "conda/$name.conda" "$old" && create "$work/conda/$name.conda" env &&
    conda_finds_no_fault env && rm -rf pkgs &&
    cph transmute "$old" .tar.bz2 --out-folder conda &&
    "$obundle" prune --in-place "conda/$name.tar.bz2" --keep sm_80 &&
    create "$work/conda/$name.tar.bz2" env2 && diff -r env/targets env2/targets
}

conda_doctor_passes_a_pruned_environment() {
  rm -rf pkgs && create "$(find "$cache/packages/libnvjpeg" -name '*.conda')" env3 &&
    "$obundle" prune --in-place env3 --keep sm_80 && conda_finds_no_fault env3 &&
    diff -r env/targets env3/targets
}

uv_installs_a_rewritten_wheel() {
  local old=("$cache"/wheels/nvjpeg-cu12/*.whl)
  "$obundle" prune "${old[0]}" --keep sm_80 -o "${old[0]##*/}" && smaller ./*.whl "${old[0]}" &&
    uv pip install --offline --no-deps --python python3 --target site ./*.whl
}

all=(an_image_is_pruned_as_its_files_are crane_validates_it)
if [[ ${2-} == --full ]]; then
  options=(--keep gfx1100)
  make_image "$stacks/rocm" 1
  all+=(it_beats_unpacking_and_packing_in_under_1_gb rocblas_finds_its_kernels)
else
  options=(--keep gfx1030)
  dpkg-deb -x "$deb" rocrand && make_image rocrand 6
  all+=(a_docker_archive an_oci_archive zstd_layers a_registry_round_trip the_commands_of_the_dockerfile
    dpkg_installs_a_rewritten_package dpkg_verifies_a_pruned_system
    micromamba_installs_rewritten_packages conda_doctor_passes_a_pruned_environment
    uv_installs_a_rewritten_wheel)
fi

failed=0
for check in "${all[@]}"; do
  if ("$check") >log 2>&1; then
    echo "ok    $check"
  else
    echo "FAIL  $check"
    tail -n 20 log
    failed=$((failed + 1))
  fi
done
cat figures
((failed == 0))
