name: agora nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
  security-events: write
jobs:
  hunt:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - id: agora
        uses: OWNER/agora@v0.2.0
        with:
          max-time: 2h
        # Optional: with a key, agents hunt beside the simulator.
        env:
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          MAX_BUDGET_USD: 5
      - if: ${{ !cancelled() && steps.agora.outputs.sarif }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.agora.outputs.sarif }}
