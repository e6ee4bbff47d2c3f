# CI repeats the same seeds. This tries others each night, and a failure prints the one to keep.
name: Fresh seeds

on:
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  search:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Properties
            command: PROPTEST_CASES=20000 PROPTEST_RNG_SEED=$FIRST cargo test --workspace --locked
          - name: Controllers on the simulator
            command: cargo xtask sim check --from "$FIRST" --seeds 20000
          - name: The simulator beside the real server
            command: WINDLASS_SEEDS=$FIRST..$((FIRST + 5000)) cargo xtask e2e generated_writes
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Choose seeds that no earlier run has had
        run: echo "FIRST=$((GITHUB_RUN_NUMBER * 1000000))" >>"$GITHUB_ENV"
      - run: ${{ matrix.command }}
