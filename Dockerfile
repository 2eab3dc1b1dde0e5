# The image for `podfence serve`, with the policy compiled in. CI does not build it.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package podfence

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/podfence /usr/local/bin/podfence
ENTRYPOINT ["/usr/local/bin/podfence"]
