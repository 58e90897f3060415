# Written by `crossdock init --workflow`. Crossdock's docs/ci.md lists the other inputs and secrets.
name: release

on:
  workflow_dispatch:
    inputs:
      recipe:
        description: The recipes to release, separated by spaces
        required: true

permissions:
  contents: read

jobs:
  release:
    uses: OWNER/crossdock/.github/workflows/release.yml@crossdock-vVERSION
    permissions:
      contents: write
      id-token: write
      attestations: write
    with:
      tool-repository: OWNER/crossdock
      tool-tag: crossdock-vVERSION
      recipe: ${{ inputs.recipe }}
    secrets:
      SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
      NEXT_SIGNING_KEY: ${{ secrets.NEXT_SIGNING_KEY }}
      PUBLISH_TOKEN: ${{ secrets.PUBLISH_TOKEN }}
