name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # .ci/run expects to be root on Debian.
    container:
      image: rust:1.95-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Trust the checkout, which the runner's user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Check that the tag is the version
        run: |
          package=$(cargo pkgid --locked --package tenon)
          version=${package##*[#@]}
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml says $version"
            exit 1
          fi
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run

  package:
    needs: test
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    # The binary needs a libc no older than the one that it is built on, so this is the oldest supported Debian.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Trust the checkout, which the runner's user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update && apt-get install --yes --no-install-recommends build-essential cmake
      - run: scripts/package dist
      - name: Install the package and run the quickstart with it
        run: |
          apt-get install --yes ./dist/*.deb
          TENON_BIN=/usr/bin/tenon scripts/quickstart
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  publish:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: built
      - name: Gather the files under one list of checksums
        run: |
          mkdir dist
          mv built/*/*.tar.gz built/*/*.deb dist
          cat built/*/SHA256SUMS >dist/SHA256SUMS
          cd dist
          sha256sum --check --strict SHA256SUMS
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          options=(--verify-tag --generate-notes --title "Tenon ${GITHUB_REF_NAME#v}")
          if [[ $GITHUB_REF_NAME == *-* ]]; then options+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${options[@]}" dist/*
