name: Keep data contracts
on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
permissions:
  contents: read
jobs:
  contracts:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/install-weir
        with:
          url: ${{ vars.WEIR_GIT_URL }}
          rev: ${{ vars.WEIR_GIT_REV }}
      # Run this service's export into data/ here, so that the check sees what the changed code produces.
      - name: The output meets the contract
        run: |
          weir lint contracts
          weir check contracts/orders.odcs.yaml data/orders.csv
      - name: No contract breaks without agreement
        if: ${{ !contains(github.event.pull_request.labels.*.name, 'breaking-change-agreed') }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          changed=$(git diff --name-only --no-renames --diff-filter=MD "$BASE" -- 'contracts/*.odcs.*')
          status=0
          while read -r contract; do
            [ -n "$contract" ] || continue
            echo "$contract"
            weir diff <(git show "$BASE:$contract") "$contract" || status=1
          done <<< "$changed"
          exit "$status"
