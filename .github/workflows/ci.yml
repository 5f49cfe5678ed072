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
        job: [lint, tests, rabbitmq, dashboard, postgres,
              apalis, semver, long-searches, fewer-features, oldest-rust, platforms, rabbitmq-nodes,
              rabbitmq-long, published-queue, newest-postgres]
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
      - if: matrix.job == 'newest-postgres'
        uses: mamba-org/setup-micromamba@v2
      - run: bash ".ci/${{ matrix.job }}"

  # The jobs above use Ubuntu's RabbitMQ, which is 3.12.
  rabbitmq-4:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    services:
      rabbitmq:
        image: rabbitmq:4.2
        ports: ["5672:5672"]
        options: >-
          --health-cmd "rabbitmq-diagnostics -q check_port_connectivity"
          --health-start-period 20s --health-interval 10s --health-timeout 10s --health-retries 12
    env:
      AMQP_URL: amqp://guest:guest@127.0.0.1:5672
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal
      - run: rustup default "$RUST_VERSION"
      - uses: Swatinem/rust-cache@v2
      - run: bash .ci/rabbitmq

  # The README's two commands.
  other-platforms:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, macos-15]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal
      - run: rustup default "$RUST_VERSION"
      - uses: Swatinem/rust-cache@v2
      - run: cargo run --example quickstart
      - run: cargo test --all-features
