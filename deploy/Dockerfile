# From the repository's root: docker build -f deploy/Dockerfile -t sallyport .
FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /sallyport ./services/cmd/sallyport

FROM debian:trixie-slim
# The proxy needs bubblewrap, and the runtimes of the servers that it launches. Health checks and renewal use curl.
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl nodejs npm python3-pip \
 && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner from the directory that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home sallyport \
 && for dir in . homes services services/gateway services/proxy services/audit services/identity services/registry \
      services/ca services/policy services/mock services/workflow; do \
      install -d -o sallyport -g sallyport -m 700 /var/lib/sallyport/$dir; \
    done
COPY --from=build /sallyport /usr/local/bin/sallyport
# The proxy runs uv, which needs a cache that it can write. Under a read-only root, /tmp is the place for one.
ENV XDG_CACHE_HOME=/tmp/cache
USER 10001:10001
ENTRYPOINT ["sallyport"]
