name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # Pinned, so that a new lint or deprecation cannot fail an unrelated change.
  RUST_VERSION: "1.95.0"

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # The jobs of `.ci/run`, and then those of `.ci/slow`.
        job: [lint, tests, rabbitmq, dashboard, postgres, apalis, semver,
              long-searches, fewer-features, oldest-rust, rabbitmq-nodes, rabbitmq-long]
    steps:
      - uses: actions/checkout@v4
        with:
          # The semver check and the upgrade tests build the earlier releases.
          fetch-depth: 0
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal --component clippy,rustfmt
      - run: rustup default "$RUST_VERSION"
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.job }}
          cache-directories: ~/.cache/membroker-ci
      - run: bash ".ci/${{ matrix.job }}"
