# What the machine adds to deploy/compose.yaml.

# Under emulation, a health check costs seconds of the one processor.
x-store: &store
  healthcheck: {interval: 30s}
x-service: &service
  healthcheck: {interval: 2m}

services:
  postgres: *store
  redis: *store
  gateway: *service
  audit: *service
  identity: *service
  registry: *service
  ca: *service
  policy: *service
  mock: *service
  workflow: *service
  proxy:
    <<: *service
    # Podman's API does not pass on systempaths=unconfined. This is Podman's own name for it.
    security_opt: [unmask=ALL]
