# Builds and tests every platform, and packs the release. A tag such as v1.2.3 also publishes it. See docs/internals/releasing.md.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-22.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
          package-manager-cache: false
      - name: Check that the tag is the package's version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup update stable && rustup default stable
      - run: bash .ci/run --all

  build:
    name: build (${{ matrix.platform }})
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64-gnu, runner: ubuntu-22.04 }
          - { platform: linux-arm64-gnu, runner: ubuntu-22.04-arm }
          - { platform: linux-x64-musl, runner: ubuntu-22.04 }
          - { platform: linux-arm64-musl, runner: ubuntu-22.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64-msvc, runner: windows-2022 }
    env:
      BUILD_AND_TEST: >-
        node scripts/build.mjs &&
        npx vitest run --typecheck.enabled=false __test__/runtime/call.test.ts __test__/approval/approval.test.ts __test__/wasm/abi.test.ts
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
          package-manager-cache: false
      - name: Build and test
        if: ${{ !endsWith(matrix.platform, '-musl') }}
        run: rustup update stable --no-self-update && rustup default stable && bash -c "$BUILD_AND_TEST"
      # Rust links musl statically unless it is told not to, and can't then make a shared library.
      - name: Build and test in Alpine
        if: endsWith(matrix.platform, '-musl')
        run: >-
          docker run --rm --volume "$PWD:/toolbay" --workdir /toolbay --env RUSTFLAGS=-Ctarget-feature=-crt-static
          rust:1-alpine sh -c "apk add --no-cache build-base nodejs npm && $BUILD_AND_TEST"
      - uses: actions/upload-artifact@v4
        with:
          name: addon-${{ matrix.platform }}
          path: toolbay.${{ matrix.platform }}.node
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        if: matrix.platform == 'linux-x64-gnu'
        with:
          name: dist
          path: dist
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - uses: actions/download-artifact@v5
        with:
          pattern: addon-*
          merge-multiple: true
          path: addons
      - run: node scripts/release.mjs addons tarballs
      - uses: actions/upload-artifact@v4
        with:
          name: tarballs
          path: tarballs
          if-no-files-found: error

  # The only job with credentials. It checks nothing out, and runs none of the project's code or dependencies.
  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: [test, pack]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: npm
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v5
        with:
          name: tarballs
      - name: Publish the platform packages, and then the main one
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "\${NPM_TOKEN}"
          version=${GITHUB_REF_NAME#v}
          if [[ $version == *-* ]]; then channel=next; else channel=latest; fi
          for tarball in toolbay-{darwin,linux,win32}-*.tgz "toolbay-$version.tgz"; do
            # A second run finishes a release that failed halfway.
            if [ -z "$(npm view "${tarball%"-$version.tgz"}@$version" version 2>/dev/null)" ]; then
              npm publish "./$tarball" --provenance --access public --tag "$channel"
            fi
          done
