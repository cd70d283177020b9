name: agora
on: pull_request
permissions:
  contents: read
jobs:
  hunt:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/agora@v0.2.0
