name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: tests-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-24.04
    # Debian, since .ci/run installs Chromium and Slurm from its packages.
    container:
      image: python:3.11-bookworm
      # For the tests' own FUSE mounts and network namespaces.
      options: --init --privileged
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/pip
            ~/.cache/uv
          key: tests-${{ hashFiles('pyproject.toml', '**/asv.conf.json') }}
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - run: go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
