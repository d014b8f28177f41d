name: Wheels and tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheel:
    name: ${{ matrix.system }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.12", "3.13", "3.14"]
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep line endings as they are committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Build the wheel
        run: |
          python -m pip install --editable .
          python tools/build_wheel.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.system }}-${{ matrix.python }}
          path: dist/*.whl
      - name: Install it in place of the source
        run: |
          python -m pip uninstall --yes separatrix
          wheels=(dist/*.whl)
          python -m pip install "${wheels[0]}[test]"
      - name: Test it
        run: python -m pytest -q -n auto --dist loadfile
        env:
          SEPARATRIX_WARMUP: whole
