# Each service in a container of its own. docs/deployment.md says how to start it.
name: sallyport

x-image: &image
  image: sallyport
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *image
  restart: unless-stopped
  stop_grace_period: 30s
  networks: [stores]
  depends_on:
    provision: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:7422/readyz"]
    interval: 10s

x-traces: &traces
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
# A service's role and password are in its credentials.
x-postgres: &postgres
  SALLYPORT_POSTGRES_URL: postgres://postgres/sallyport
x-redis: &redis
  SALLYPORT_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0

x-all-credentials: &all-credentials
  - keys:/var/lib/sallyport
  - gateway:/var/lib/sallyport/services/gateway
  - proxy:/var/lib/sallyport/services/proxy
  - audit:/var/lib/sallyport/services/audit
  - identity:/var/lib/sallyport/services/identity
  - registry:/var/lib/sallyport/services/registry
  - ca:/var/lib/sallyport/services/ca
  - policy:/var/lib/sallyport/services/policy
  - mock:/var/lib/sallyport/services/mock
  - workflow:/var/lib/sallyport/services/workflow

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    networks: [stores]
    environment:
      POSTGRES_DB: sallyport
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped
    networks: [stores]
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

  provision:
    <<: *image
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [provision, --data=/var/lib/sallyport]
    networks: [stores]
    environment:
      SALLYPORT_POSTGRES_URL: postgres://postgres:${POSTGRES_PASSWORD}@postgres/sallyport
    volumes: *all-credentials
    depends_on:
      postgres: {condition: service_healthy}

  # The certificates last 30 days. This issues new ones daily, and the services read them at their next handshake.
  renew:
    <<: *image
    restart: unless-stopped
    entrypoint: [sh, -c, 'while sallyport "$$@"; do sleep 1d; done', renew]
    command: [provision, --data=/var/lib/sallyport]
    network_mode: none
    volumes: *all-credentials
    depends_on:
      provision: {condition: service_completed_successfully}

  gateway:
    <<: *service
    command:
      - serve
      - gateway
      - --credentials=/var/lib/sallyport/services/gateway
      - --listen=:7420
      - --replica-listen=:7421
      - --monitor=:7422
      - --public-url=${PUBLIC_URL:-http://127.0.0.1:7420}
      - --peer=proxy=proxy:7421
      - --peer=audit=audit:7421
      - --peer=identity=identity:7421
      - --peer=registry=registry:7421
      - --peer=ca=ca:7421
      - --peer=policy=policy:7421
      - --peer=mock=mock:7421
      - --peer=workflow=workflow:7421
    environment: {<<: [*traces, *redis]}
    networks: [stores, outside]
    ports: ["127.0.0.1:7420:7420"]
    volumes: ["gateway:/var/lib/sallyport/services/gateway:ro"]

  proxy:
    <<: *service
    command: [serve, proxy, --credentials=/var/lib/sallyport/services/proxy, "--listen=:7421", "--monitor=:7422", --homes=/var/lib/sallyport/homes]
    environment: *traces
    networks: [outside]
    # bubblewrap makes user namespaces and mounts a new /proc. It needs no capability.
    # Podman ignores systempaths=unconfined: there, add unmask=ALL in compose.override.yaml.
    security_opt: ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    volumes: ["proxy:/var/lib/sallyport/services/proxy:ro", "homes:/var/lib/sallyport/homes"]

  audit:
    <<: *service
    command: [serve, audit, --credentials=/var/lib/sallyport/services/audit, "--listen=:7421", "--monitor=:7422"]
    environment: {<<: [*traces, *postgres]}
    volumes: ["audit:/var/lib/sallyport/services/audit:ro"]

  identity:
    <<: *service
    command: [serve, identity, --credentials=/var/lib/sallyport/services/identity, "--listen=:7421", "--monitor=:7422"]
    environment: {<<: [*traces, *postgres]}
    volumes: ["identity:/var/lib/sallyport/services/identity:ro"]

  registry:
    <<: *service
    command: [serve, registry, --credentials=/var/lib/sallyport/services/registry, "--listen=:7421", "--monitor=:7422"]
    environment: {<<: [*traces, *postgres]}
    volumes: ["registry:/var/lib/sallyport/services/registry:ro"]

  ca:
    <<: *service
    command: [serve, ca, --credentials=/var/lib/sallyport/services/ca, "--listen=:7421", "--monitor=:7422"]
    environment: {<<: [*traces, *postgres]}
    volumes: ["ca:/var/lib/sallyport/services/ca:ro"]

  policy:
    <<: *service
    command: [serve, policy, --credentials=/var/lib/sallyport/services/policy, "--listen=:7421", "--monitor=:7422"]
    environment: {<<: [*traces, *postgres]}
    volumes: ["policy:/var/lib/sallyport/services/policy:ro"]

  mock:
    <<: *service
    command: [serve, mock, --credentials=/var/lib/sallyport/services/mock, "--listen=:7421", "--monitor=:7422"]
    environment: {<<: [*traces, *postgres, *redis]}
    volumes: ["mock:/var/lib/sallyport/services/mock:ro"]

  workflow:
    <<: *service
    command: [serve, workflow, --credentials=/var/lib/sallyport/services/workflow, "--listen=:7421", "--monitor=:7422"]
    environment: {<<: [*traces, *postgres, *redis]}
    volumes: ["workflow:/var/lib/sallyport/services/workflow:ro"]

networks:
  stores:
  # The proxy is on this one alone, so it has no route to PostgreSQL or Redis.
  outside:

volumes:
  postgres:
  keys:
  homes:
  gateway:
  proxy:
  audit:
  identity:
  registry:
  ca:
  policy:
  mock:
  workflow:
