name: tool

on:
  push:
    tags: ["crossdock-v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Prepare the machine
        run: |
          apt-get update && apt-get install -y --no-install-recommends g++-aarch64-linux-gnu
          rustup target add aarch64-unknown-linux-gnu
      - run: scripts/build-tool tool amd64 arm64
      - uses: actions/upload-artifact@v7
        with:
          name: tool
          path: tool

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: tool
          path: tool
      # A private repository can attest only on GitHub Enterprise Cloud.
      - if: ${{ github.event.repository.visibility == 'public' }}
        uses: actions/attest-build-provenance@v4
        with:
          subject-checksums: tool/SHA256SUMS
      # gh uploads to a draft first, so nobody sees an incomplete release.
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes tool/*
