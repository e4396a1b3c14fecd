name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      # The image is run in namespaces of its own.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
