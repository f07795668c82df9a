name: Tests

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
  everything:
    name: All tests on Linux
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default; the tests find the others on PATH.
          python-version: |
            3.10
            3.12
            3.13
            3.11
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      # PyTorch brings several GB of CUDA.
      - name: Make room
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android
      - run: make test-all

  systems:
    name: ${{ matrix.system }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.10", "3.13"]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # On Windows a virtual environment puts a launcher in front of each kernel.
      - name: Install into a virtual environment
        run: |
          python -m venv .venv
          for folder in bin Scripts; do echo "$GITHUB_WORKSPACE/.venv/$folder" >> "$GITHUB_PATH"; done
      - run: python -m pip install . ipykernel jupyter_server pytest pytest-timeout
      - run: jupyter memmagic doctor
      - run: python -m pytest tests/platforms/test_this_system.py tests/platforms/test_windows.py

  wine:
    name: Windows' GPU counters, on stand-ins under Wine
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: make test-windows
