name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --upgrade pip
      - run: python -m pip install ".[test,triton]" --group lint --group docs --group databases
      - run: ci/lint
      - run: ci/docs
      - run: ci/matrix
      - run: ci/databases --install
      - run: ci/gpu --rehearse

  versions:
    strategy:
      fail-fast: false
      matrix:
        leg: [newest, lowest]
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ci/${{ matrix.leg }}
