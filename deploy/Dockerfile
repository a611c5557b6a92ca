# `ringfold serve` on the CPU. This file is untried: no image has been built from it.
# From the repository's root: docker build -f deploy/Dockerfile -t ringfold .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/ringfold --root /installed

FROM debian:bookworm-slim
COPY --from=build /installed/bin/ringfold /usr/local/bin/
RUN install -d -o 1000 -g 1000 -m 700 /keys
USER 1000:1000
VOLUME /keys
EXPOSE 8000
# The arguments name the models, and give --token-file or --no-token.
ENTRYPOINT ["ringfold", "serve", "--host", "0.0.0.0", "--keys-dir", "/keys"]
