# The operator's base image. Its user, folder and arguments are those of operator-sdk's image.
# Build it from the repository's root, with Docker or with no daemon:
#   docker build -f crates/windlass-helm-operator/Dockerfile -t windlass-helm-operator:0.1.0 .
#   cargo xtask image --output image.tar
# Both take their files from `cargo xtask image`, and their settings from the last stage below.
FROM rust:1.95-bookworm AS build
ARG WINDLASS_COMMIT=unknown
WORKDIR /source
COPY Cargo.toml Cargo.lock LICENSE ./
COPY .cargo .cargo
COPY xtask xtask
COPY crates crates
RUN cargo xtask image --files /image

FROM scratch
COPY --from=build /image /
ENV HOME=/opt/helm
ENV PATH=/usr/local/bin:/usr/bin:/bin
WORKDIR /opt/helm
USER 1001
# tini passes signals on, and reaps what Helm's plugins or `kubectl exec` leave behind.
ENTRYPOINT ["/usr/local/bin/tini", "--", "/usr/local/bin/windlass-helm-operator", "run", "--watches-file=./watches.yaml"]
