name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v7
      - name: Check that Cargo.toml describes this release
        run: |
          cargo metadata --no-deps --format-version 1 |
            jq -e '.packages[] | select(.name == "agora") |
              "v" + .version == env.GITHUB_REF_NAME and
              .repository == env.GITHUB_SERVER_URL + "/" + env.GITHUB_REPOSITORY' ||
            { echo "::error::Set version and repository in Cargo.toml to this tag and this repository."; exit 1; }
      - name: Install musl and the sandbox
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq musl-tools bubblewrap
          sudo sysctl -q kernel.apparmor_restrict_unprivileged_userns=0
          rustup target add "$(uname -m)-unknown-linux-musl"
      - run: .ci/quick
      - name: Build the static binary, and find a bug with it
        run: .ci/release-archive dist
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist
      - name: Build the image, and find a bug with it
        run: .ci/release-image "ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME-$(uname -m)"
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME-$(uname -m)"
        env:
          GH_TOKEN: ${{ github.token }}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Join the two images under one name
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image:$GITHUB_REF_NAME" --tag "$image:latest" \
            "$image:$GITHUB_REF_NAME-x86_64" "$image:$GITHUB_REF_NAME-aarch64"
      - name: Publish the binaries
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
