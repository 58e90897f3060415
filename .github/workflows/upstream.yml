name: upstream

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # This job runs upstream's new code, so it gets no token that can write.
  gate:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { pin: llama, recipes: llama-cpu llama-vulkan }
          - { pin: llama-adreno, recipes: llama-adreno }
          - { pin: vllm, recipes: vllm-cuda }
          - { pin: whisper, recipes: whisper-adreno whisper-cpu whisper-vulkan }
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-bookworm
      # Some smoke tests enter Debian roots, which needs user namespaces.
      options: --privileged
      volumes:
        - /usr/local/lib/android:/spare/android
        - /usr/share/dotnet:/spare/dotnet
    env:
      PIN: ${{ matrix.pin }}
      RECIPES: ${{ matrix.recipes }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - name: Prepare the machine
        run: |
          find /spare -mindepth 2 -delete
          apt-get update && apt-get install -y --no-install-recommends python3-pip
          git config --global --add safe.directory "$PWD"
      - run: |
          cargo xtask lock --update "$PIN=latest"
          git diff --quiet HEAD && exit
          read -ra recipes <<<"$RECIPES"
          cargo xtask lock --resolve "${recipes[@]}"
          cargo xtask codegen
          git add --all
          cargo xtask release "${recipes[@]}" --os linux --install-tools -v
          mkdir proposal
          git diff --cached >"proposal/$PIN.patch"
      - uses: actions/upload-artifact@v7
        with:
          name: proposal-${{ matrix.pin }}
          path: proposal
          if-no-files-found: ignore
          retention-days: 3

  # One branch for each pin that has passed, so that a newer tag replaces the open proposal.
  propose:
    needs: gate
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v8
        with:
          pattern: proposal-*
          path: proposals
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          shopt -s nullglob
          base=$(git rev-parse HEAD)
          for patch in proposals/*.patch; do
            pin=$(basename "$patch" .patch)
            git switch --create "upstream/$pin" "$base"
            git apply --index "$patch"
            git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
              commit --message "Move $pin to its newest tag" --message "It has been built, and has passed its checks."
            git push --force origin HEAD
            [ -n "$(gh pr list --head "upstream/$pin" --json number --jq '.[].number')" ] || gh pr create --fill
          done
