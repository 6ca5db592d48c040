name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # The checks compare obundle with Debian 12's LLVM and ROCm packages.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      # The checkout belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory '*'
      - run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
