name: Crossdock audit
description: Finds what would keep archives, wheels and packages from loading or running on their users' machines

inputs:
  paths:
    description: What to audit, one path or shell pattern on each line
    required: true
  options:
    description: Options of `crossdock audit`, such as `--cpu x86-64-v2`, with spaces or line ends between
    default: ""

runs:
  using: composite
  steps:
    # The action's own tag names the release that has the tool. Pinned by a commit, it takes the
    # version that the commit states.
    - shell: bash
      env:
        REPOSITORY: ${{ github.action_repository }}
        TAG: ${{ github.action_ref }}
      run: |
        if [ "$RUNNER_OS" != Linux ]; then
          echo "::error::Run this action on Linux"
          exit 2
        fi
        if [[ $TAG != crossdock-v* ]]; then
          TAG=crossdock-v$(sed -n '/^version = /{s/.*"\(.*\)".*/\1/p;q}' "$GITHUB_ACTION_PATH/xtask/Cargo.toml")
        fi
        cd "$RUNNER_TEMP"
        archive=crossdock-linux-amd64.tar.gz
        [ "$RUNNER_ARCH" != ARM64 ] || archive=crossdock-linux-arm64.tar.gz
        curl --fail --silent --show-error --location --retry 8 --remote-name-all \
          "$GITHUB_SERVER_URL/$REPOSITORY/releases/download/$TAG"/{SHA256SUMS,"$archive"}
        sha256sum --check --ignore-missing SHA256SUMS
        tar -xf "$archive"
    - shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        OPTIONS: ${{ inputs.options }}
      run: |
        read -rd '' -a options <<<"$OPTIONS" || true
        shopt -s globstar
        IFS=$'\n'
        # Unquoted, so that patterns expand. One that matches nothing stays, and is an error.
        "$RUNNER_TEMP/crossdock/crossdock" audit "${options[@]}" -- $PATHS
