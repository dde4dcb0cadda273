# From the repository's root: docker build --file deploy/Dockerfile --tag tenon:local .

# Both stages must be one Debian release, since the binary links to its libc and OpenSSL.
ARG DEBIAN=trixie

FROM rust:1.95-slim-${DEBIAN} AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential cmake libssl-dev pkg-config zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
# A cache mount is not part of the layer, so the binary is copied out of it.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --bin tenon \
    && cp target/release/tenon /usr/local/bin/tenon

FROM debian:${DEBIAN}-slim
LABEL org.opencontainers.image.title="Tenon" \
      org.opencontainers.image.description="Joins streams of changes against reference data held in memory" \
      org.opencontainers.image.licenses="Apache-2.0"
# OpenSSL's library comes with ca-certificates.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tenon \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/tenon --shell /usr/sbin/nologin tenon \
    && install --directory --owner tenon --group tenon /var/lib/tenon
COPY LICENSE /usr/share/doc/tenon/copyright
COPY --from=build /usr/local/bin/tenon /usr/local/bin/tenon
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/tenon
# Fails the build, and not the first start, if a shared library is missing.
RUN ["tenon", "--version"]
EXPOSE 9464
ENTRYPOINT ["tenon"]
CMD ["--help"]
