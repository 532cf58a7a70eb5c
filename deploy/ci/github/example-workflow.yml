# Copy this to .github/workflows/. It takes the variables CUFO_REPOSITORY (OWNER/NAME of cufo's sources) and
# CUFO_SERVER, and the secret CUFO_TOKEN.
name: GPU tests

on:
  push:
    branches: [main]
  pull_request:

# A newer push cancels the older run, and so its jobs.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

permissions:
  contents: read
  security-events: write

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.CUFO_REPOSITORY }}
          path: .cufo
      - uses: ./.cufo/deploy/ci/github
        with:
          server: ${{ vars.CUFO_SERVER }}
          token: ${{ secrets.CUFO_TOKEN }}
          tests: tests
          options: |
            -O2
            --timeout=120
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: cufo-results
          path: cufo-results
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('cufo-results/cufo.sarif') != '' }}
        with:
          sarif_file: cufo-results/cufo.sarif
