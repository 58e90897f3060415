name: checks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-bookworm
      # Some tests enter Debian roots, which needs user namespaces.
      options: --privileged
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD" && rustup component add clippy rustfmt
      # The compiled dependencies, and the sources, Debian roots and ccache of the real release. The
      # key ends with the run, since a saved cache cannot be updated.
      - uses: actions/cache@v5
        with:
          path: |
            /usr/local/cargo/registry
            target
            ~/.cache/crossdock
          key: checks@${{ hashFiles('Cargo.lock', 'Cargo.toml') }}@${{ github.run_id }}
          restore-keys: checks@${{ hashFiles('Cargo.lock', 'Cargo.toml') }}@
      - run: .ci/run
      - run: target/deny/bin/cargo-deny --locked check advisories

  # The test suite needs Linux, so this job only builds the tool, and runs it on its own executable.
  windows:
    runs-on: windows-2022
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: scripts/prepare-runner windows
      - run: |
          cp LICENSE-* crossdock
          crossdock/crossdock plan --os windows
          crossdock/crossdock doctor whisper-rocm --gpu gfx1151
          crossdock/crossdock pack crossdock --out crossdock.zip
          crossdock/crossdock audit crossdock.zip --host-lib vcruntime140.dll
