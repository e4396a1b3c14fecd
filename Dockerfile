# The same contents as scripts/image gives, for those who build with an engine.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/program /kquota

FROM scratch
COPY --from=build /kquota /kquota
USER 65532:65532
ENTRYPOINT ["/kquota"]
CMD ["serve"]
