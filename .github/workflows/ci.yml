name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  # Pinned, so that a new lint or deprecation cannot fail an unrelated change.
  RUST_VERSION: "1.95.0"

jobs:
  # The jobs of `.ci/run`.
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        job: [lint, tests, rabbitmq, dashboard, postgres, apalis, semver]
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal --component clippy,rustfmt
      - run: rustup default "$RUST_VERSION"
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.job }}
          cache-directories: ~/.cache/membroker-ci
      - run: bash ".ci/${{ matrix.job }}"

  # The jobs of `.ci/slow`.
  slow:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        job: [fewer-features, oldest-rust, rabbitmq-nodes, rabbitmq-long]
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the earlier releases.
          fetch-depth: 0
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal --component clippy,rustfmt
      - run: rustup default "$RUST_VERSION"
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.job }}
      - run: bash ".ci/${{ matrix.job }}"
