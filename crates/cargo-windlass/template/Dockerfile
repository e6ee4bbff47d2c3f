FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release

FROM debian:bookworm-slim
COPY --from=build /source/target/release/website-operator /usr/local/bin/website-operator
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/website-operator"]
