name: release

on:
  workflow_dispatch:
    inputs:
      recipe: &recipe
        description: The recipes to release, separated by spaces
        type: string
        required: true
      pins: &pins
        description: "The pin set [default: the repository's own default, otherwise release]"
        type: string
      to: &to
        description: "The store to publish to [default: the recipe's store]"
        type: string
      apt-url: &apt-url
        description: "Where users download the apt repository, if not from its store [default: unchanged]"
        type: string
      allow-partial: &allow-partial
        description: Publish without the jobs that failed
        type: boolean
        default: false
      on-device: &on-device
        description: Labels of self-hosted runners to test on before publishing, separated by spaces
        type: string
      device-job: &device-job
        description: "The only job whose archive those runners download [default: all]"
        type: string
      compare: &compare
        description: Fail if the release lacks something that the previous release in the store has
        type: boolean
        default: true
      waive: &waive
        description: The losses to accept in that comparison, separated by spaces
        type: string
      prerelease: &prerelease
        description: Publish a prerelease without waiting for the devices, and promote it when they have passed
        type: boolean
        default: false
      promote-untested: &promote-untested
        description: With no devices, promote a prerelease even if its GPU code has not run in a simulator that computes results
        type: boolean
        default: false
      keep: &keep
        description: "How many releases and package versions to keep [default: all]"
        type: string
  workflow_call:
    inputs:
      recipe: *recipe
      pins: *pins
      to: *to
      apt-url: *apt-url
      allow-partial: *allow-partial
      on-device: *on-device
      device-job: *device-job
      compare: *compare
      waive: *waive
      prerelease: *prerelease
      promote-untested: *promote-untested
      keep: *keep
      follow:
        description: First update the pins that follow a branch or an SDK index, and push them once they have built
        type: boolean
        default: false
      apt:
        description: "The store of the apt repository [default: `to`, else the calling repository]"
        type: string
      tool-repository:
        description: "Where Crossdock is released [default: build it from the calling repository]"
        type: string
      tool-tag:
        description: The tag of that release
        type: string
    secrets:
      SIGNING_KEY:
        required: true
      NEXT_SIGNING_KEY:
      PUBLISH_TOKEN:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      CCACHE_REMOTE_STORAGE:

permissions:
  contents: read

# Only one run may publish or update the apt repository at a time. Without `queue`, a third run would
# cancel the waiting one.
concurrency:
  group: crossdock-release
  queue: max

defaults:
  run:
    shell: bash

env:
  RECIPES: ${{ inputs.recipe }}
  PINS: ${{ inputs.pins }}
  TO: ${{ inputs.to }}
  # A trial run with `to` must not change the real apt repository.
  APT: ${{ inputs.apt || inputs.to || format('github:{0}', github.repository) }}
  APT_URL: ${{ inputs.apt-url }}
  PARTIAL: ${{ inputs.allow-partial && '--allow-partial' || '' }}
  PREVIOUS: ${{ inputs.compare && (inputs.to && format('--previous={0}', inputs.to) || '--previous') || '' }}
  WAIVE: ${{ inputs.compare && inputs.waive || '' }}
  KEEP: ${{ inputs.keep }}
  DEVICES: ${{ inputs.on-device }}
  # A published tag never changes, so device runs can be recorded only if there was no prerelease.
  RECORD: ${{ inputs.on-device && !inputs.prerelease && '--record' || '' }}
  IF_COMPUTED: ${{ !inputs.on-device && !inputs.promote-untested && '--if-computed' || '' }}

jobs:
  # Fails early on every problem that can be found without a build.
  plan:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    permissions:
      contents: write
    outputs:
      commit: ${{ steps.lock.outputs.commit }}
      matrix: ${{ steps.plan.outputs.matrix }}
      device-matrix: ${{ steps.plan.outputs.device-matrix }}
      host-matrix: ${{ steps.plan.outputs.host-matrix }}
      devices: ${{ steps.plan.outputs.devices }}
    steps:
      - uses: actions/checkout@v6
        with:
          # A queued run must start from the pins that the previous run pushed.
          ref: ${{ inputs.follow && github.ref || github.sha }}
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: ${{ inputs.tool-repository || github.repository }}
          ref: ${{ inputs.tool-tag || github.sha }}
          path: crossdock-source
          persist-credentials: false
      - name: Prepare the machine
        run: |
          apt-get update && apt-get install -y --no-install-recommends g++-aarch64-linux-gnu python3-pip
          rustup target add aarch64-unknown-linux-gnu
          git config --global --add safe.directory "$PWD"
      - if: ${{ !inputs.tool-repository }}
        run: cd crossdock-source && scripts/build-tool ../tool amd64 arm64
      - if: ${{ inputs.tool-repository }}
        env:
          RELEASE: ${{ github.server_url }}/${{ inputs.tool-repository }}/releases/download/${{ inputs.tool-tag }}
        run: |
          mkdir tool && cd tool
          curl --fail --location --retry 8 --remote-name-all \
            "$RELEASE"/{SHA256SUMS,crossdock-linux-amd64.tar.gz,crossdock-linux-arm64.tar.gz}
          sha256sum --check SHA256SUMS
      # The later jobs need `prepare-runner` and its package lists, so these travel with the tool.
      - run: cp -r crossdock-source/{scripts,containers} tool && tar -xf tool/crossdock-linux-amd64.tar.gz
      # The moved pins travel with the tool too, until the job `pins` pushes them.
      - if: ${{ inputs.follow }}
        run: |
          read -ra recipes <<<"$RECIPES"
          crossdock/crossdock lock --pins "$PINS" --follow --resolve "${recipes[@]}"
          git add recipes
          git diff --cached >tool/pins.patch
          cp -r recipes tool
      - id: plan
        env: &credentials
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          NEXT_SIGNING_KEY: ${{ secrets.NEXT_SIGNING_KEY }}
          # The workflow's own token can write only to this repository.
          GITHUB_TOKEN: ${{ secrets.PUBLISH_TOKEN || github.token }}
          # PUBLISH_TOKEN may have no access to this repository, which is the default place for the packages.
          CROSSDOCK_APT_TOKEN: >-
            ${{ (inputs.apt || inputs.to || format('github:{0}', github.repository)) == format('github:{0}', github.repository)
            && github.token || '' }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          AWS_SESSION_TOKEN: ${{ secrets.AWS_SESSION_TOKEN }}
          AWS_REGION: ${{ vars.AWS_REGION }}
          AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
        run: |
          read -ra recipes <<<"$RECIPES"
          crossdock/crossdock preflight "${recipes[@]}" --pins "$PINS" ${TO:+"--to=$TO"} --apt "$APT" \
            ${APT_URL:+"--apt-url=$APT_URL"} --key=env:SIGNING_KEY ${NEXT_SIGNING_KEY:+--key=env:NEXT_SIGNING_KEY} \
            ${PREVIOUS:+"$PREVIOUS"} ${WAIVE:+"--waive=$WAIVE"} ${KEEP:+"--keep=$KEEP"} \
            --github-output --devices "$DEVICES"
      - id: lock
        run: echo "commit=$(git rev-parse HEAD)" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        with:
          name: tool
          path: tool
          retention-days: 7
          overwrite: true

  # The device code of each ISA is compiled once, and shared by every archive that includes it.
  device-code:
    needs: plan
    if: ${{ fromJSON(needs.plan.outputs.device-matrix).include[0] != null }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.device-matrix) }}
    name: ${{ matrix.job }}
    runs-on: &runner ${{ matrix.host == 'linux' && vars.LINUX_RUNNER || matrix.host == 'windows' && vars.WINDOWS_RUNNER || matrix.runner }}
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
          ref: ${{ needs.plan.outputs.commit }}
          persist-credentials: false
      - &tool
        uses: actions/download-artifact@v8
        with:
          name: tool
          path: tool
      - &moved-pins
        if: ${{ inputs.follow }}
        run: rm -r recipes && cp -r tool/recipes .
      - &source-for-windows
        if: ${{ runner.os == 'Windows' }}
        uses: actions/checkout@v6
        with:
          repository: ${{ inputs.tool-repository || github.repository }}
          ref: ${{ inputs.tool-tag || github.sha }}
          path: crossdock-source
          persist-credentials: false
      - &prepare
        name: Prepare the machine
        env:
          IMAGE: ${{ matrix.image }}
        run: bash tool/scripts/prepare-runner "$IMAGE" crossdock-source
      # The cache keys have no tag, because the entries inside are addressed by their content.
      # One ISA's device code takes about 7 MB of the repository's cache.
      - &restore
        uses: actions/cache/restore@v5
        with:
          path: compiled
          key: ${{ matrix.cache || matrix.job }}@${{ inputs.pins }}@${{ github.run_id }}
          restore-keys: ${{ matrix.cache || matrix.job }}@${{ inputs.pins }}@
      - &start
        run: mkdir -p compiled && touch started
      - env:
          RECIPE: ${{ matrix.recipe }}
          TARGET_OS: ${{ matrix.os }}
          ROCM: ${{ matrix.rocm }}
          ISA: ${{ matrix.isa }}
        run: >-
          crossdock/crossdock compile "$RECIPE" --pins "$PINS" --os "$TARGET_OS" --rocm "$ROCM" --gpu "$ISA"
          --device-code compiled/device-code --install-tools -v
      # Unused entries are dropped to stay within GitHub's quota.
      - &trim
        run: crossdock/crossdock cache --trim compiled --since started
      - &save
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: compiled
          key: ${{ matrix.cache || matrix.job }}@${{ inputs.pins }}@${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.job }}
          path: compiled/device-code
          retention-days: 3
          overwrite: true

  # The host code is the same for every GPU family, so it is compiled once for each SDK.
  host-code:
    needs: plan
    if: ${{ fromJSON(needs.plan.outputs.host-matrix).include[0] != null }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.host-matrix) }}
    name: ${{ matrix.job }}
    runs-on: *runner
    container: *container
    env: &ccache
      RECIPE: ${{ matrix.recipe }}
      JOB: ${{ matrix.only || matrix.job }}
      CCACHE_DIR: compiled/ccache
    steps:
      - *checkout
      - *tool
      - *moved-pins
      - *prepare
      - *restore
      - *start
      - env:
          CCACHE_REMOTE_STORAGE: ${{ secrets.CCACHE_REMOTE_STORAGE }}
        run: crossdock/crossdock compile "$RECIPE" --pins "$PINS" --only "$JOB" --host --install-tools -v
      - *trim
      - *save
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.job }}
          path: compiled/ccache
          compression-level: 0
          retention-days: 3
          overwrite: true

  build:
    needs: [plan, device-code, host-code]
    # A job compiles any code that the earlier jobs failed to deliver. An already published tag has no jobs.
    if: &has-work ${{ !cancelled() && needs.plan.result == 'success' && fromJSON(needs.plan.outputs.matrix).include[0] != null }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    name: ${{ matrix.job }}
    runs-on: *runner
    container: *container
    env: *ccache
    steps:
      - *checkout
      - *tool
      - *moved-pins
      - *source-for-windows
      - *prepare
      - uses: mamba-org/setup-micromamba@v2
        if: ${{ matrix.micromamba }}
        with:
          init-shell: none
      # Debian 12's Node.js is too old to build the web UI.
      - uses: actions/setup-node@v6
        if: ${{ matrix.node }}
        with:
          node-version: 24
          package-manager-cache: false
      - *restore
      - uses: actions/download-artifact@v8
        if: ${{ matrix.device-code }}
        with:
          pattern: ${{ matrix.device-code }}
          path: compiled/device-code
          merge-multiple: true
      - uses: actions/download-artifact@v8
        if: ${{ matrix.host-code }}
        with:
          pattern: ${{ matrix.host-code }}
          path: compiled/ccache
          merge-multiple: true
      - *start
      # With -v, the job's log includes the compiler's output.
      - env:
          CCACHE_REMOTE_STORAGE: ${{ secrets.CCACHE_REMOTE_STORAGE }}
          LAST_GOOD: ${{ matrix.last-good }}
        run: >-
          crossdock/crossdock release "$RECIPE" --pins "$PINS" --only "$JOB" --device-code compiled/device-code
          ${LAST_GOOD:+"--last-good=$LAST_GOOD"} --install-tools -v
      # Shared code is already in the caches of the jobs that compiled it.
      - env:
          DEVICE_CODE: ${{ matrix.device-code }}
          HOST_CODE: ${{ matrix.host-code }}
        run: >-
          crossdock/crossdock cache --trim compiled --since started
          ${DEVICE_CODE:+--drop=device-code} ${HOST_CODE:+--drop=ccache}
      - *save
      # Artifacts lose file modes and links, but a release folder needs neither. A failed job's folder has its report.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: job-${{ matrix.job }}
          path: dist
          compression-level: 0
          retention-days: 3
          overwrite: true

  merge:
    needs: [plan, build]
    # This also runs after a failed build, to report which job is missing.
    if: *has-work
    runs-on: &host ${{ vars.LINUX_RUNNER || 'ubuntu-24.04' }}
    steps:
      - *tool
      - &make-room
        name: Prepare the machine
        run: bash tool/scripts/prepare-runner host
      - uses: actions/download-artifact@v8
        with:
          pattern: job-*
          path: jobs
      # If the devices are to record their runs, the job `record` compares and signs the release instead.
      - if: ${{ inputs.on-device && !inputs.prerelease }}
        run: crossdock/crossdock merge jobs --out dist ${PARTIAL:+"$PARTIAL"}
      - if: ${{ !inputs.on-device || inputs.prerelease }}
        env: *credentials
        run: >-
          crossdock/crossdock merge jobs --out dist ${PARTIAL:+"$PARTIAL"}
          --key=env:SIGNING_KEY ${NEXT_SIGNING_KEY:+--key=env:NEXT_SIGNING_KEY}
          ${PREVIOUS:+"$PREVIOUS"} ${WAIVE:+"--waive=$WAIVE"}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
          compression-level: 0
          retention-days: 7
          overwrite: true

  # After a broken night, the repository keeps the last pins that built.
  pins:
    needs: merge
    if: ${{ !cancelled() && needs.merge.result == 'success' && inputs.follow }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.ref }}
      - *tool
      - run: |
          [ -s tool/pins.patch ] || exit 0
          git apply --index tool/pins.patch
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message "Move the ${PINS:-default} pins"
          git push

  prerelease:
    needs: [merge, pins]
    if: >-
      ${{ !cancelled() && needs.merge.result == 'success' && inputs.prerelease
      && (needs.pins.result == 'success' || !inputs.follow) }}
    runs-on: *host
    permissions:
      contents: write
    steps:
      - *tool
      - *make-room
      - &dist
        uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - env: *credentials
        run: crossdock/crossdock publish dist/*/* --prerelease ${TO:+"--to=$TO"} ${PARTIAL:+"$PARTIAL"}

  on-device:
    needs: [plan, merge]
    if: ${{ !cancelled() && needs.merge.result == 'success' && inputs.on-device }}
    strategy:
      fail-fast: false
      matrix:
        label: ${{ fromJSON(needs.plan.outputs.devices) }}
    runs-on: [self-hosted, "${{ matrix.label }}"]
    steps:
      - run: rm -rf crossdock dist records tool
      - *tool
      - *source-for-windows
      - name: Prepare the machine
        env:
          IMAGE: ${{ runner.os == 'Windows' && 'windows' || 'host' }}
        run: bash tool/scripts/prepare-runner "$IMAGE" crossdock-source
      - uses: actions/download-artifact@v8
        with:
          name: ${{ inputs.device-job && format('job-{0}', inputs.device-job) || 'dist' }}
          path: dist
      - run: crossdock/crossdock smoke dist --on-device ${RECORD:+"$RECORD"}
      - if: ${{ !inputs.prerelease }}
        run: mkdir records && cp --parents dist/*/*/qualification.json records
      - if: ${{ !inputs.prerelease }}
        uses: actions/upload-artifact@v7
        with:
          name: records-${{ matrix.label }}
          path: records
          retention-days: 7
          overwrite: true

  # The devices never get the signing key, so this job adds their runs to the release and signs it.
  record:
    needs: on-device
    if: ${{ !cancelled() && needs.on-device.result == 'success' && !inputs.prerelease }}
    runs-on: *host
    steps:
      - *tool
      - *make-room
      - *dist
      - uses: actions/download-artifact@v8
        with:
          pattern: records-*
          path: records
      - env: *credentials
        run: >-
          crossdock/crossdock merge dist --out dist --records records ${PARTIAL:+"$PARTIAL"}
          --key=env:SIGNING_KEY ${NEXT_SIGNING_KEY:+--key=env:NEXT_SIGNING_KEY}
          ${PREVIOUS:+"$PREVIOUS"} ${WAIVE:+"--waive=$WAIVE"}
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
          compression-level: 0
          retention-days: 7
          overwrite: true

  publish:
    needs: [merge, pins, prerelease, on-device, record]
    # A job whose runner is offline is cancelled after a day, and does not count as failed.
    if: >-
      ${{ !cancelled() && needs.merge.result == 'success'
      && (needs.pins.result == 'success' || !inputs.follow)
      && (needs.prerelease.result == 'success' || !inputs.prerelease)
      && (needs.on-device.result == 'success' || !inputs.on-device)
      && (needs.record.result == 'success' || !inputs.on-device || inputs.prerelease) }}
    runs-on: *host
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - *tool
      - *make-room
      - *dist
      # A private repository can attest only on GitHub Enterprise Cloud.
      - if: ${{ github.event.repository.visibility == 'public' }}
        uses: actions/attest-build-provenance@v4
        with:
          subject-path: dist/*/*/*
      # The command resumes where an interrupted run stopped, so this job can be run again.
      - env: *credentials
        run: >-
          crossdock/crossdock publish dist/*/* ${TO:+"--to=$TO"} ${PARTIAL:+"$PARTIAL"}
          --promote ${IF_COMPUTED:+"$IF_COMPUTED"} --apt "$APT" ${APT_URL:+"--apt-url=$APT_URL"} ${KEEP:+"--keep=$KEEP"}
          --key=env:SIGNING_KEY ${NEXT_SIGNING_KEY:+--key=env:NEXT_SIGNING_KEY}
