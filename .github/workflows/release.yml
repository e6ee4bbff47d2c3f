# Publishes the tag that `cargo xtask release VERSION --execute` made.
# Each job can be run again, and then does only what is left.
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
    name: Package for ${{ matrix.arch }}
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    # As in the Dockerfile. Its glibc goes into the image, and is the oldest that the program accepts.
    container: rust:1.95-bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          # Compatibility is checked against the previous tag.
          fetch-depth: 0
          persist-credentials: false
      - name: Let git read a checkout that the runner's user owns
        run: git config --global safe.directory '*'
      - run: cargo install --locked cargo-semver-checks
      - run: cargo xtask release "${GITHUB_REF_NAME#v}"
      - name: Refuse a tag on a commit that does not have its version
        run: git -C target/dist-source diff --exit-code
      - name: Build the image
        run: >-
          cargo xtask image
          --operator target/dist-build/release/windlass-helm-operator
          --output target/dist/image-${{ matrix.arch }}.tar
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.arch }}
          overwrite: true
          path: |
            target/dist/*.tar*
            target/dist/notes.md

  crates:
    name: Publish the crates
    needs: [check, build]
    runs-on: ubuntu-24.04
    # After five new crates, the registry takes one in ten minutes.
    timeout-minutes: 330
    # Holds the registry token, and may ask for an approval.
    environment: release
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      # Built in a step of its own, so that no build script runs beside the token.
      - run: cargo build --locked --package xtask
      - run: target/debug/xtask publish --execute
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}

  operator:
    name: Publish the operator's image and archives
    needs: crates
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Join both architectures under one name
        run: |
          buildah manifest create operator
          for archive in image-*.tar; do
            buildah manifest add operator "oci-archive:$archive"
          done
      - name: Push the image
        run: |
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          image=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/windlass-helm-operator:${GITHUB_REF_NAME#v}
          buildah manifest push --all operator "docker://$image"
      - name: Attach the archives to a release
        run: |
          gh release view "$GITHUB_REF_NAME" ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md
          gh release upload "$GITHUB_REF_NAME" --clobber ./*.tar.gz*
