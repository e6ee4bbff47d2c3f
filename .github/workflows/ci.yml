name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
  # Advisories appear without any commit.
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    name: Lint and test on Kubernetes ${{ matrix.kubernetes }}
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.33", "1.34"]
    env:
      WINDLASS_TESTENV_KUBERNETES: ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: .ci/run --advisories

  alone:
    name: Build each crate alone
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: cargo xtask tidy
