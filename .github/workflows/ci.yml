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

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install ".[test]"
      - run: python ci/answers.py write answers.npz && python ci/answers.py compare answers.npz
      - run: >-
          python -m pytest -q -n auto tests/test_scikit_learn.py tests/test_estimators.py
          tests/boosting/test_same_everywhere.py tests/neighbors/test_screening.py

  wheel:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - run: rm -r src && python -m pip install dist/*.whl
      - run: python examples/tour.py
