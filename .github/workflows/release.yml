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

env:
  # Cargo.toml's rust-version. Warnings are errors, and a newer compiler brings new ones.
  RUST_VERSION: "1.95"

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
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
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup toolchain install "$RUST_VERSION" && rustup default "$RUST_VERSION"
      - name: Let the test of a read-only file system make its mount
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run --all

  build:
    name: build (${{ matrix.platform }})
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64-gnu, runner: ubuntu-24.04 }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04-arm }
          - { platform: linux-x64-musl, runner: ubuntu-24.04 }
          - { platform: linux-arm64-musl, runner: ubuntu-24.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64-msvc, runner: windows-2025 }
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
      - if: ${{ !endsWith(matrix.platform, '-musl') }}
        run: rustup toolchain install "$RUST_VERSION" --profile minimal --no-self-update && rustup default "$RUST_VERSION"
      - name: Build and test on macOS
        if: runner.os == 'macOS'
        run: bash -c "$BUILD_AND_TEST"
      # With the C runtime linked in, users need no Visual C++ Redistributable.
      - name: Build and test on Windows
        if: runner.os == 'Windows'
        env:
          RUSTFLAGS: -Ctarget-feature=+crt-static
        run: bash -c "$BUILD_AND_TEST"
      # A library needs the glibc that it was built against. 2.28 is what Node's own binaries need.
      - name: Build and test with glibc 2.28
        if: endsWith(matrix.platform, '-gnu')
        run: >-
          docker run --rm --volume "$PWD:/toolbay" --workdir /toolbay
          --volume "$(rustc --print sysroot):/rust:ro" --volume "$(dirname "$(command -v node)")/..:/node:ro"
          "quay.io/pypa/manylinux_2_28_$(uname -m)" bash -c "export PATH=/rust/bin:/node/bin:\$PATH && $BUILD_AND_TEST"
      # Rust links musl statically unless it is told not to, and can't then make a shared library.
      - name: Build and test in Alpine
        if: endsWith(matrix.platform, '-musl')
        run: >-
          docker run --rm --volume "$PWD:/toolbay" --workdir /toolbay --env RUSTFLAGS=-Ctarget-feature=-crt-static
          "rust:$RUST_VERSION-alpine" sh -c "apk add --no-cache build-base nodejs npm && $BUILD_AND_TEST"
      - uses: actions/upload-artifact@v6
        with:
          name: addon-${{ matrix.platform }}
          path: toolbay.${{ matrix.platform }}.node
          if-no-files-found: error
      - uses: actions/upload-artifact@v6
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
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - uses: actions/download-artifact@v7
        with:
          pattern: addon-*
          merge-multiple: true
          path: addons
      - run: node scripts/release.mjs addons tarballs
      - uses: actions/upload-artifact@v6
        with:
          name: tarballs
          path: tarballs
          if-no-files-found: error

  # The only job that npm trusts, by OpenID Connect: there is no token.
  # It checks nothing out, and runs none of the project's code or dependencies.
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
          node-version: ^24.5 # the first with npm 11.5.1, which trusted publishing needs
          package-manager-cache: false
      - uses: actions/download-artifact@v7
        with:
          name: tarballs
      - name: Publish the platform packages, and then the main one
        run: |
          version=${GITHUB_REF_NAME#v}
          if [[ $version == *-* ]]; then channel=next; else channel=latest; fi
          for tarball in toolbay-{darwin,linux,win32}-*.tgz "toolbay-$version.tgz"; do
            # A second run finishes a release that failed halfway.
            if [ -z "$(npm view "${tarball%"-$version.tgz"}@$version" version 2>/dev/null)" ]; then
              npm publish "./$tarball" --access public --tag "$channel"
            fi
          done
