# A tag such as v0.1.0 publishes the client for three systems, and the Debian package. Started by hand, it only builds.
name: release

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
  client:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest at hand, since a program needs the glibc that it was built with.
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu, program: cufo}
          - {runner: macos-15, target: aarch64-apple-darwin, program: cufo}
          - {runner: macos-15-intel, target: x86_64-apple-darwin, program: cufo}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc, program: cufo.exe}
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      TARGET: ${{ matrix.target }}
      PROGRAM: ${{ matrix.program }}
      # So that it needs no Visual C++ run-time library.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      # cufo embeds Fortran and C++ files, which must keep their line ends.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update --target "$TARGET"
      - run: cargo build --locked --release --package cufo --no-default-features --target "$TARGET"
      - name: Try it
        run: |
          cp "target/$TARGET/release/$PROGRAM" .
          "./$PROGRAM" check examples/saxpy.cuf
          "./$PROGRAM" check -acc examples/jacobi.f90
      - name: Pack it
        run: |
          if [ "$RUNNER_OS" = Windows ]; then
            7z a "cufo-client-$TARGET.zip" "$PROGRAM" LICENSE
          else
            tar -czf "cufo-client-$TARGET.tar.gz" "$PROGRAM" LICENSE
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: cufo-client-*
          if-no-files-found: error

  deb:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
      - run: make deb
      - name: Try it
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ./target/debian/cufo_*.deb
          cufo setup
          cufo build --sm 80 examples/saxpy.cuf
      - name: Hold the tag to the version
        if: github.ref_type == 'tag'
        run: test "cufo ${GITHUB_REF_NAME#v}" = "$(cufo --version)"
      - uses: actions/upload-artifact@v4
        with:
          name: deb
          path: target/debian/*.deb
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: [client, deb]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum cufo* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes cufo* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
