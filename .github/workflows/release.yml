# Publishes the tag that `cargo xtask release VERSION --execute` made.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  build:
    name: Package on ${{ matrix.runner }}
    strategy:
      matrix:
        # The oldest runners, so that the program works with an older glibc.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # Compatibility is checked against the previous tag.
          fetch-depth: 0
          persist-credentials: false
      - name: Install Rust and cargo-semver-checks
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          cargo install --locked cargo-semver-checks
      - run: cargo xtask release "${GITHUB_REF_NAME#v}"
      - name: Refuse a tag on a commit that does not have its version
        run: git -C target/dist-source diff --exit-code
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: |
            target/dist/*.tar.gz*
            target/dist/notes.md

  crates:
    name: Publish the crates
    needs: [check, build]
    runs-on: ubuntu-24.04
    # Holds the registry token, and may ask for an approval.
    environment: release
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal
      # They are verified already, so no build script runs beside the token.
      - run: cargo +1.95 publish --workspace --locked --no-verify
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}

  archives:
    name: Publish the operator's archives
    needs: crates
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md ./*.tar.gz*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
