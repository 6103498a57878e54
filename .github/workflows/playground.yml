# A push to main builds the playground and publishes it on GitHub Pages. The repository's settings must
# name GitHub Actions as the source of its pages.
#
# This workflow has not been run. It has only been linted, with actionlint and shellcheck.
name: Playground

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

concurrency:
  group: pages

jobs:
  build:
    name: Build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    env:
      RUSTUP_TOOLCHAIN: "1.96"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target wasm32-unknown-unknown --no-self-update

      - name: Build
        run: scripts/playground build

      - uses: actions/upload-pages-artifact@v4
        with:
          path: target/playground/site

  # Only this job may publish, and it runs none of the code that was built.
  publish:
    name: Publish
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
