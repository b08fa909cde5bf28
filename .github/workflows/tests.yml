name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-22.04, python: "3.11" }
          - { os: ubuntu-24.04, python: "3.12" }
          - { os: macos-15, python: "3.13" }
          - { os: macos-15-intel, python: "3.11" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: scripts/setup

      - name: Install the sandbox and the agents
        if: runner.os == 'Linux'
        run: .ci/install-programs
      - name: Install the sandbox
        if: runner.os == 'macOS'
        run: |
          scripts/install-agents
          echo "$PWD/tests/sandbox/node/node_modules/.bin" >> "$GITHUB_PATH"

      - name: Say what works on the stock machine
        # Away from the checkout, since Sentinel trusts no program in the tree that it works on.
        run: |
          git init --quiet ~/empty && cd ~/empty
          "$GITHUB_WORKSPACE/.venv/bin/sentinel" doctor --report
      - name: Follow the doctor's advice, and check that it worked
        if: runner.os == 'Linux'
        run: |
          # Only the commands of a fix are indented this far.
          .venv/bin/sentinel doctor | sed -n 's/^    //p' > "$RUNNER_TEMP/fix.sh"
          bash -ex "$RUNNER_TEMP/fix.sh"
          .venv/bin/sentinel doctor --report | tee "$RUNNER_TEMP/report"
          grep -q '^ok  *Write tracing' "$RUNNER_TEMP/report"

      - name: Test
        if: runner.os == 'Linux'
        run: .ci/without-network scripts/test -rfEs
      - name: Test what does not need Linux
        if: runner.os == 'macOS'
        # With CI=true, a test fails where it would be skipped for want of something.
        run: CI=false scripts/test -rfEs

      - name: Use the wheel away from the checkout
        if: ${{ !cancelled() }}
        run: scripts/check-install
