name: upstream

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  propose:
    strategy:
      fail-fast: false
      matrix:
        pin: [llama, llama-adreno, vllm, whisper]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    env:
      PIN: ${{ matrix.pin }}
    steps:
      - uses: actions/checkout@v6
      - run: cargo xtask lock --update "$PIN=latest"
      # The web UI has a digest for each tag.
      - if: ${{ matrix.pin == 'llama' }}
        run: cargo xtask lock --resolve llama-cpu
      - run: cargo xtask codegen
      # One branch for each pin, so that a newer tag replaces the open proposal.
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git diff --quiet HEAD && exit
          git switch --create "upstream/$PIN"
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --all --message "Move $PIN to its newest tag"
          git push --force origin HEAD
          [ -n "$(gh pr list --head "upstream/$PIN" --json number --jq '.[].number')" ] || gh pr create --fill
