# Pushing a tag such as v0.1.0 builds `simdb` for each platform and publishes a GitHub release.
#
# This workflow has not been run. It has only been linted, with actionlint and shellcheck.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    name: Build for ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
    strategy:
      matrix:
        # Each runner has its target's processor, so every binary is tried before it is published.
        # The Linux binaries need a glibc as new as the runner's, which is 2.39.
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # Users of Windows then need no Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
      TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/release/simdb${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET" --no-self-update

      - name: Build
        run: cargo build --release --locked --package simdb --target "$TARGET"

      - name: Check that the binary has the tag's version
        run: diff <("$BINARY" --version) <(echo "simdb ${GITHUB_REF_NAME#v}")

      - name: Check that it finds write skew under snapshot isolation, and none under SSI
        run: |
          status=0
          "$BINARY" explore g2-item --engine si || status=$?
          test "$status" -eq 1
          "$BINARY" explore g2-item --engine ssi

      - name: Pack
        run: |
          name=simdb-$GITHUB_REF_NAME-$TARGET
          mkdir archives "$name"
          cp "$BINARY" README.md CHANGELOG.md LICENSE-APACHE LICENSE-MIT "$name"
          if [[ $RUNNER_OS == Windows ]]; then
            7z a "archives/$name.zip" "$name"
          else
            tar -czf "archives/$name.tar.gz" "$name"
          fi

      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: archives/
          if-no-files-found: error
          retention-days: 7

  # Only this job may write to the repository, and it runs none of the code that was built.
  publish:
    name: Publish
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true

      - name: Write the checksums
        run: sha256sum simdb-* > SHA256SUMS

      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          gh release create "$GITHUB_REF_NAME" simdb-* SHA256SUMS \
            --verify-tag --prerelease="$PRERELEASE" --title "simdb $GITHUB_REF_NAME" \
            --notes "CHANGELOG.md, in each archive, lists what has changed."
