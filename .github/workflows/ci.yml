name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
      - name: Verify on the emulator
        run: .venv/bin/mxfp4-bundle verify --strict --json > dist/verify.json
      - name: Estimate the time of each shape
        run: .venv/bin/mxfp4-bundle profile --html dist/profile.html
      - uses: actions/upload-artifact@v4
        with:
          name: submission
          path: dist/submission.py
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: |
            dist/verify.json
            dist/profile.html

  experts:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    name: the submission for amd-moe-mxfp4
    steps:
      - uses: actions/checkout@v4
      - run: make experts
      - uses: actions/upload-artifact@v4
        with:
          name: moe-submission
          path: build/experts/submission.py
          if-no-files-found: error

  # torch's CPU build goes with any Triton, so it would hide a conflict among PyPI's packages.
  pypi-alone:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    name: make, from PyPI alone
    steps:
      - uses: actions/checkout@v4
      - run: env -u PIP_FIND_LINKS PIP_CONFIG_FILE=/dev/null make TORCH_CPU_INDEX=

  # The stand-ins patch torch and Triton, and users have other releases of both than `make` pins.
  releases:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: oldest, packages: "torch==2.10.* triton==3.6.*"}
          - {name: newest, packages: "torch triton"}
    name: ${{ matrix.name }} torch and Triton
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - run: make .venv/.installed
      - run: .venv/bin/pip install --upgrade ${{ matrix.packages }}
      - run: .venv/bin/pytest -q -n auto tests/aiter tests/bench tests/hip tests/library tests/moe tests/problems tests/profile tests/program tests/projects tests/triton tests/verify
