# Agora with the Go and Rust toolchains, for macOS and Windows. docs/install.md says how to run it.

FROM docker.io/library/rust:1-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /built

FROM docker.io/library/golang:1-trixie AS go

FROM docker.io/library/rust:1-slim-trixie
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap g++ git make pkg-config \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 agora \
    && install -d -o agora /work \
    # With `--user`, any id must be able to keep its caches here.
    && chmod 1777 /home/agora \
    # A mounted checkout belongs to a user of the host.
    && git config --system safe.directory '*'
COPY --from=go /usr/local/go /usr/local/go
COPY --from=build /built/bin/agora /usr/local/bin/agora

# All downloads and builds go under the home, so that one volume keeps them.
ENV HOME=/home/agora CARGO_HOME=/home/agora/.cargo PATH=/usr/local/go/bin:$PATH
USER agora
WORKDIR /work
ENTRYPOINT ["agora"]
CMD ["--help"]
