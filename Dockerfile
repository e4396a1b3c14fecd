FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin kquota

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/kquota /kquota
USER 65532:65532
ENTRYPOINT ["/kquota"]
CMD ["serve"]
