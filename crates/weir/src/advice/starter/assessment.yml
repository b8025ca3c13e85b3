name: Assess data
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/install-weir
        with:
          url: ${{ vars.WEIR_GIT_URL }}
          rev: ${{ vars.WEIR_GIT_REV }}
      # Fetch the day's data into data/ here.
      - name: Check the data
        run: |
          weir lint contracts
          mkdir -p reports
          check() { weir check contracts/orders.odcs.yaml data/orders.csv "$@"; }
          check --format html > reports/orders.html || true
          check --format junit > reports/orders.xml || true
          check
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: data-quality
          path: reports
