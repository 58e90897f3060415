name: release

on:
  workflow_dispatch:
    inputs:
      recipe:
        description: The recipes to release, with spaces between
        required: true
      pins:
        description: The pin set
        default: release
      to:
        description: "The store [default: the recipe's]"
      allow-partial:
        description: Publish without the jobs that failed
        type: boolean
        default: false
      on-device:
        description: Before publishing, test on the self-hosted runner with this label
      device-job:
        description: "The job whose archive that runner tests [default: all]"

permissions:
  contents: read

# One publisher at a time, also for the apt repository.
concurrency: release

defaults:
  run:
    shell: bash

env:
  RECIPES: ${{ inputs.recipe }}
  PINS: ${{ inputs.pins }}
  PARTIAL: ${{ inputs.allow-partial && '--allow-partial' || '' }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      device-matrix: ${{ steps.plan.outputs.device-matrix }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Prepare the machine
        run: |
          apt-get update && apt-get install -y --no-install-recommends g++-aarch64-linux-gnu
          rustup target add aarch64-unknown-linux-gnu
      - run: scripts/build-tool tool amd64 arm64
      - id: plan
        run: |
          tar -xf tool/crossdock-linux-amd64.tar.gz
          read -ra recipes <<<"$RECIPES"
          for name in matrix device-matrix; do
            rows=$(crossdock/crossdock plan "${recipes[@]}" --pins "$PINS" "--$name")
            echo "$name=$rows" >>"$GITHUB_OUTPUT"
          done
      - uses: actions/upload-artifact@v7
        with:
          name: tool
          path: tool

  # Each ISA is compiled once, here, for every archive that holds it.
  device-code:
    needs: plan
    if: ${{ fromJSON(needs.plan.outputs.device-matrix).include[0] != null }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.device-matrix) }}
    name: ${{ matrix.job }}
    runs-on: ${{ matrix.runner }}
    container: &container
      # With no image, the job runs on the runner itself.
      image: ${{ matrix.host == 'linux' && 'debian:12' || '' }}
      options: ${{ matrix.image == 'rocm' && '--privileged' || '--init' }}
      volumes:
        - /usr/local/lib/android:/spare/android
        - /usr/share/dotnet:/spare/dotnet
    steps:
      - &checkout
        uses: actions/checkout@v6
        with:
          persist-credentials: false
      - &tool
        uses: actions/download-artifact@v8
        with:
          name: tool
          path: tool
      - &prepare
        name: Prepare the machine
        env:
          IMAGE: ${{ matrix.image }}
        run: scripts/prepare-runner "$IMAGE"
      - uses: actions/cache@v5
        with:
          path: device-code
          key: ${{ matrix.job }}
      - env:
          RECIPE: ${{ matrix.recipe }}
          TARGET_OS: ${{ matrix.os }}
          ROCM: ${{ matrix.rocm }}
          ISA: ${{ matrix.isa }}
        run: >-
          crossdock/crossdock compile "$RECIPE" --pins "$PINS" --os "$TARGET_OS" --rocm "$ROCM" --gpu "$ISA"
          --device-code device-code
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.job }}
          path: device-code

  build:
    needs: [plan, device-code]
    # A job compiles for itself whatever device code it lacks.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    name: ${{ matrix.job }}
    runs-on: ${{ matrix.runner }}
    container: *container
    steps:
      - *checkout
      - *tool
      - *prepare
      - uses: mamba-org/setup-micromamba@v2
        if: ${{ matrix.micromamba }}
        with:
          init-shell: none
      - uses: actions/download-artifact@v8
        if: ${{ matrix.device-code }}
        with:
          pattern: ${{ matrix.device-code }}
          path: device-code
          merge-multiple: true
      - uses: actions/cache@v5
        with:
          path: ccache
          key: ccache-${{ matrix.job }}-${{ github.run_id }}
          restore-keys: ccache-${{ matrix.job }}-
      - env:
          RECIPE: ${{ matrix.recipe }}
          JOB: ${{ matrix.job }}
          CCACHE_DIR: ccache
          CCACHE_MAXSIZE: 1G
          CCACHE_REMOTE_STORAGE: ${{ secrets.CCACHE_REMOTE_STORAGE }}
        run: crossdock/crossdock release "$RECIPE" --pins "$PINS" --only "$JOB" --device-code device-code
      # A release folder holds archives and reports only, so it has no mode or link to lose.
      - uses: actions/upload-artifact@v7
        with:
          name: job-${{ matrix.job }}
          path: dist
          compression-level: 0

  merge:
    needs: [plan, build]
    # It also runs after a failed job, to name it.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: tool
          path: tool
      - uses: actions/download-artifact@v8
        with:
          pattern: job-*
          path: jobs
      - env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
        run: |
          tar -xf tool/crossdock-linux-amd64.tar.gz
          key="$RUNNER_TEMP/key.asc" && printenv SIGNING_KEY >"$key"
          crossdock/crossdock merge jobs --out dist --key "$key" ${PARTIAL:+"$PARTIAL"}
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
          compression-level: 0

  on-device:
    needs: merge
    if: ${{ !cancelled() && needs.merge.result == 'success' && inputs.on-device }}
    runs-on: [self-hosted, "${{ inputs.on-device }}"]
    steps:
      - run: rm -rf dist tool
      - uses: actions/download-artifact@v8
        with:
          name: tool
          path: tool
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - env:
          JOB: ${{ inputs.device-job }}
        run: |
          tar -xf "tool/crossdock-linux-$(dpkg --print-architecture).tar.gz"
          crossdock/crossdock smoke dist --on-device ${JOB:+--only "$JOB"}

  publish:
    needs: [merge, on-device]
    if: ${{ !cancelled() && needs.merge.result == 'success' && needs.on-device.result != 'failure' }}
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
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - uses: actions/attest-build-provenance@v4
        with:
          subject-path: dist/*/*/*
      - env:
          # The workflow's own token can write only to this repository.
          GITHUB_TOKEN: ${{ secrets.PUBLISH_TOKEN || github.token }}
          TO: ${{ inputs.to }}
        run: |
          tar -xf tool/crossdock-linux-amd64.tar.gz
          crossdock/crossdock publish dist ${TO:+--to "$TO"} ${PARTIAL:+"$PARTIAL"}

  apt:
    needs: publish
    if: ${{ !cancelled() && needs.publish.result == 'success' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: tool
          path: tool
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
        run: |
          tar -xf tool/crossdock-linux-amd64.tar.gz
          key="$RUNNER_TEMP/key.asc" && printenv SIGNING_KEY >"$key"
          PATH="$PWD/crossdock:$PATH" scripts/update-apt dist "$key"
