name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }}, Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11"]
        target:
          - lint
          - test
          - test-faults
          - test-torch
          - test-frameworks
          - test-dask
          - test-versions
          - test-chart
          - image
        include:
          # The image runs this version.
          - {python: "3.12", target: test}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: azure/setup-helm@v4
        if: matrix.target == 'test-chart'
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends prometheus
        if: matrix.target == 'test-chart'
      - run: make ${{ matrix.target }}
