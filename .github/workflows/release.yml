# Builds the wheels with the same commands as a developer, and tries each on a real machine.
# This workflow has been linted, but never run.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  native:
    name: Build for ${{ matrix.machine }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {machine: linux-64, runner: ubuntu-24.04}
          - {machine: osx-arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      # Nobody has seen the warnings of the macOS compiler yet, so they do not stop a release.
      - run: ./dev run cmake --preset release -DCMAKE_CXX_FLAGS=-w
        if: runner.os == 'macOS'
      - run: ./dev wheel
      - run: ./dev run cmake --build --preset release --target onnxq_tests
      - run: ./dev run ctest --preset release
      - uses: actions/upload-artifact@v4
        with: {name: "wheels-${{ matrix.machine }}", path: dist/*.whl, if-no-files-found: error}

  cross:
    name: Build for ${{ matrix.machine }}
    strategy:
      fail-fast: false
      matrix:
        machine: [linux-aarch64, win-64]
    runs-on: ubuntu-24.04
    container: debian:bookworm
    steps:
      - name: Install what ./dev takes from the system
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends bzip2 ca-certificates git xz-utils wine wine64
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: ./dev emulate ${{ matrix.machine }}
      - run: ./dev cross ${{ matrix.machine }}
      - uses: actions/upload-artifact@v4
        with: {name: "wheels-${{ matrix.machine }}", path: dist/*.whl, if-no-files-found: error}

  test:
    name: Try on ${{ matrix.runner }}, Python ${{ matrix.python }}
    needs: [native, cross]
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.10", "3.11", "3.12", "3.14"]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "${{ matrix.python }}"}
      - uses: actions/download-artifact@v5
        with: {pattern: wheels-*, merge-multiple: true, path: dist}
      - name: Install the wheel that fits, and nothing of that name from an index
        run: |
          python -m pip install --no-index --no-deps --find-links dist onnxq
          python -m pip install 'onnxq[ort,text]' pillow soundfile
      - run: python tests/package/use_wheel.py

  release:
    name: Draft the release
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with: {pattern: wheels-*, merge-multiple: true, path: dist}
      - run: gh release create "$GITHUB_REF_NAME" dist/*.whl --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
