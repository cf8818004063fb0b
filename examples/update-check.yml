# Fails once a week for each recipe under recipes/ whose wheels have a newer release.
# It expects the variable REPACK_GIT_URL.
name: update-check
on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: cargo install --locked --git "$REPACK_GIT_URL" repack
        env:
          REPACK_GIT_URL: ${{ vars.REPACK_GIT_URL }}
      # A recipe without wheels is checked against a manifest or a file: repack update RECIPE URL --check
      - run: |
          status=0
          for recipe in $(grep -lE '^[ -]*wheel:' recipes/*/meta.yaml | xargs); do
            repack update "$recipe" --check || status=1
          done
          exit $status
