name: nightly

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nightly:
    # A repository enables nightly releases by setting this variable.
    if: ${{ vars.NIGHTLY_RECIPES }}
    uses: ./.github/workflows/release.yml
    permissions:
      contents: write
      id-token: write
      attestations: write
    with:
      recipe: ${{ vars.NIGHTLY_RECIPES }}
      pins: nightly
      follow: true
      to: ${{ vars.NIGHTLY_STORE || format('github:{0}', github.repository) }}
      apt-url: ${{ vars.NIGHTLY_APT_URL }}
      waive: ${{ vars.NIGHTLY_WAIVE }}
      prerelease: true
      on-device: ${{ vars.NIGHTLY_DEVICES }}
      promote-untested: ${{ vars.NIGHTLY_PROMOTE_UNTESTED == 'true' }}
      keep: ${{ vars.NIGHTLY_KEEP || '14' }}
    secrets: inherit
