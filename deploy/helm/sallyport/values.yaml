# The proxy's pod is in a user namespace (hostUsers: false). Beside Kubernetes 1.33, its nodes need Linux 6.3,
# containerd 2.0 and runc 1.2, or later. If only some nodes have those, choose them with services.proxy.nodeSelector.

# Build deploy/Dockerfile, and push it where the cluster can pull it.
# The root filesystem is read-only, and uv needs a cache that it can write. In an image built on this one, keep that
# cache under /home/sallyport/.cache or /tmp, which are writable in the proxy's pod.
image: sallyport
imagePullSecrets: []

# The address under which agents and people reach the gateway. Other host names are refused.
publicURL: http://localhost:7420
# A kubernetes.io/tls Secret, if the gateway is to serve TLS itself.
tlsSecret: ""
serviceType: ClusterIP

# Where traces go, by OTLP.
otlpEndpoint: ""

# A ReadWriteMany claim for servers' homes and packages. Without one, each proxy has its own, which go with its pod.
# It cannot be NFS, which is what most ReadWriteMany storage classes give: a pod in a user namespace mounts only
# filesystems that support ID-mapped mounts, and does not start with any other.
homesClaim: ""

# When the certificates, which last 30 days, are renewed.
renewal: "17 3 * * *"

# Any service can override these under its own name.
defaults:
  # In place of the image above, to upgrade services in the order that docs/growing.md gives.
  image: ""
  replicas: 2
  # With autoscaling, replicas is the least.
  autoscaling: {enabled: false, maxReplicas: 10, cpuPercent: 70}
  # The most connections that a replica opens to PostgreSQL, unless the URL has pool_max_conns. The gateway and the proxy
  # open none. In a rolling upgrade, old pods keep theirs until they have stopped, so count every replica twice:
  # 7 services x 2 replicas x 2 x 3 = 84, of the 97 that PostgreSQL's default max_connections (100) leaves to ordinary
  # roles. Raise max_connections before you raise this or replicas, or turn autoscaling on.
  postgresConnections: 3
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # More flags and variables, as in: args: [--max-sandboxes=128]
  args: []
  env: []
  nodeSelector: {}
  tolerations: []

services:
  gateway: {}
  proxy:
    resources:
      requests: {cpu: 500m, memory: 1Gi}
  audit: {}
  identity: {}
  registry: {}
  ca: {}
  policy: {}
  mock: {}
  workflow: {}

networkPolicy:
  enabled: true
  # Who may read /metrics, as peers of a NetworkPolicy.
  monitors: []
  # The proxy reaches DNS and public addresses. Add egress rules for private servers and for the collector of traces.
  proxyEgress: []
