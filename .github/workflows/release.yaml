# CONTRIBUTING.md says what to set before the first release.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.IMAGE }}
jobs:
  settings:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: scripts/version "$GITHUB_REF_NAME"
      - run: ': "${IMAGE:?set the repository variable IMAGE to the name of the image, without a tag}"'
      - name: Check that the registry's login is set
        if: ${{ !vars.REGISTRY_USERNAME }}
        run: echo "::error::set the variable REGISTRY_USERNAME and the secret REGISTRY_PASSWORD" && false

  ci:
    needs: settings
    uses: ./.github/workflows/ci.yaml

  build:
    needs: settings
    strategy:
      matrix:
        # The archives have musl. To look up a name, a static glibc would load the host's modules, of another version.
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - if: runner.os == 'Linux'
        run: sudo apt-get update -q && sudo apt-get install -y -q musl-tools
      - run: scripts/program "$RUNNER_TEMP/kquota" --release --target "$TARGET"
      - run: '"$RUNNER_TEMP/kquota" check manifests/examples/*.yaml'
      - run: scripts/release-archive out/files "$RUNNER_TEMP/kquota"
      - name: Build the image, and run it
        if: runner.os == 'Linux'
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          layout=out/images/$(scripts/platform)
          scripts/image "$layout"
          scripts/test-shipped "$layout"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: out

  publish:
    needs: [ci, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: out
          merge-multiple: true
      - run: scripts/test-tools >>"$GITHUB_PATH"
      - run: scripts/release-files out/files "$IMAGE" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Log in to the registry
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          buildah login --username "$USERNAME" --password-stdin "${IMAGE%%/*}" <<<"$PASSWORD"
          helm registry login --username "$USERNAME" --password-stdin "${IMAGE%%/*}" <<<"$PASSWORD"
      - run: scripts/release-push "$IMAGE" out/files/*.tgz out/images/*
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes out/files/*
        env:
          GH_TOKEN: ${{ github.token }}
