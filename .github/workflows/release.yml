name: Release

# A tag makes a draft release. A manual run only builds. Neither uploads to a package registry.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # The static program takes its C library, and so the oldest kernel it runs on, from this image.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The checkout belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory '*'
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "v$(cargo pkgid --package obundle | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - run: checks/install.sh --cross
      - run: checks/installs.sh --quick static wheel pip crates git aarch64
      - name: Build
        run: |
          for arch in x86_64 aarch64; do
            packaging/static.sh target/dist "$arch"
            PATH="$HOME/.cache/obundle-checks/maturin/bin:$PATH" packaging/wheel.sh target/dist "$arch"
          done
          packaging/windows.sh target/dist
          cargo package --locked
          cp target/package/*.crate target/dist
      - run: checks/recipes.sh target/x86_64-unknown-linux-gnu/release/obundle
      - run: checks/windows.sh target/x86_64-pc-windows-gnu/release/obundle.exe
      - run: sha256sum -- * >SHA256SUMS
        working-directory: target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist
          if-no-files-found: error

  draft:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
