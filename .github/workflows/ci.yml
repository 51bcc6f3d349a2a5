name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: Every check, on Debian
    runs-on: ubuntu-latest
    # The tests know Debian's QEMU, cross compilers and Chromium. Python is that of constraints.txt.
    container:
      image: python:3.11-bookworm
      options: --init --shm-size 2g
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The real models are not in the repository, and with CI=true their absence is a failure.
      - run: CI=false .ci/run

  installed:
    name: Installed, on ${{ matrix.system }} with Python ${{ matrix.python }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.15"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install build
      - run: python trials/installs.py python --extras cross,hub
