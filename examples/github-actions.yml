# Builds each variant of a recipe in a job of its own, and publishes to one bucket.
# It expects the variables REPACK_GIT_URL, CHANNEL (s3://BUCKET/PREFIX), AWS_ROLE and AWS_REGION.
name: packages
on:
  push:
    branches: [main]

permissions:
  contents: read
  id-token: write

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      builds: ${{ steps.render.outputs.builds }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo install --locked --git "$URL" --root tool repack
        env:
          URL: ${{ vars.REPACK_GIT_URL }}
      - uses: actions/upload-artifact@v4
        with:
          name: repack
          path: tool/bin/repack
      - id: render
        shell: bash
        run: |
          for platform in linux-64 linux-aarch64 win-64; do
            tool/bin/repack render cudnn9 --target-platform "$platform" --json
          done | jq -cs 'add | map({recipe, target_platform, variant_args}) | unique' > builds.json
          echo "builds=$(cat builds.json)" >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.builds) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: repack
          path: tool
      - shell: bash
        env:
          RECIPE: ${{ matrix.recipe }}
          PLATFORM: ${{ matrix.target_platform }}
          VARIANT: ${{ toJSON(matrix.variant_args) }}
        run: |
          chmod +x tool/repack
          mapfile -t variant < <(jq -r '.[]' <<< "$VARIANT")
          # With a fixed date, an unchanged recipe gives the same bytes, which publishing accepts.
          SOURCE_DATE_EPOCH=1700000000 tool/repack build "$RECIPE" --target-platform "$PLATFORM" "${variant[@]}" > packages.txt
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - run: xargs tool/repack publish --to "$CHANNEL" < packages.txt
        env:
          CHANNEL: ${{ vars.CHANNEL }}
