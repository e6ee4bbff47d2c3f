# The operator's base image. Its user, folder and entry point are those of operator-sdk's image.
# Build it from the repository's root:
#   docker build -f crates/windlass-helm-operator/Dockerfile -t windlass-helm-operator:0.1.0 .
FROM rust:1.95-bookworm AS build

ARG HELM_VERSION=4.2.0
WORKDIR /helm
RUN archive="helm-v${HELM_VERSION}-linux-$(dpkg --print-architecture).tar.gz" \
    && curl -fsSL --remote-name-all "https://get.helm.sh/${archive}" "https://get.helm.sh/${archive}.sha256sum" \
    && sha256sum -c "${archive}.sha256sum" \
    && tar -xzf "${archive}" --strip-components=1

ARG WINDLASS_COMMIT=unknown
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY xtask xtask
COPY crates crates
RUN cargo build --locked --release -p windlass-helm-operator

FROM debian:bookworm-slim
COPY --from=build /helm/helm /source/target/release/windlass-helm-operator /usr/local/bin/
# For Deployments that name the program in `command`.
RUN ln -s windlass-helm-operator /usr/local/bin/helm-operator
ENV HOME=/opt/helm
WORKDIR /opt/helm
USER 1001
ENTRYPOINT ["/usr/local/bin/windlass-helm-operator", "run", "--watches-file=./watches.yaml"]
