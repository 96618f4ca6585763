image:
  # Build the Dockerfile and push it where your cluster can pull it.
  repository: runnel
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Not used while autoscaling is enabled.
replicas: 2

# What is mounted on /models. Set at most one; with none, the image's own /models is served.
models:
  # Any volume source, such as {persistentVolumeClaim: {claimName: models}}.
  volume: {}
  # An image with the models at its root, from which each pod copies them. It needs no shell.
  image: ""
  # A container that writes the models to /models, such as {image: ..., command: [...]}.
  initContainer: {}

# Becomes runnel.yaml; see docs/configuration.md. Paths must be absolute. A change reaches new
# pods only.
config:
  # Over IPv4 and IPv6.
  listen: 0.0.0.0:8001
  metrics_listen: 0.0.0.0:8002
  log:
    format: json
  # Helm reads y, n, on and the like as booleans. Quote such a name, or write `models: |`, which
  # hands the lines below it to Runnel as they are.
  models:
    - /models
    # - {path: /models/silero_vad.onnx, recipe: silero-vad}

# Pipeline files, as text, each served under its key. One that lies in /models needs no entry here.
# Paths in them must be absolute. A change reaches new pods only.
pipelines: {}

# Port 8000: WebSockets, REST, posted recordings and the page. TLS and tokens are those of gRPC.
http:
  enabled: false
  # Other sites whose pages may use it, such as https://app.example.com.
  origins: []

# For the HTTP port. Set tokens.secretName too, or anyone who reaches the host can run your models.
ingress:
  enabled: false
  host: ""
  className: ""
  # A Secret with the host's certificate. A browser gives the microphone only to HTTPS.
  tlsSecretName: ""
  # Raise the controller's limits on silence and on a body's size here: see docs/deployment.md.
  annotations: {}

shutdown:
  # Serving goes on for this long, while the pod leaves its Services' endpoints.
  preStopSeconds: 5
  # How long a pod goes on serving streams that no other can take, as when the weights change. It
  # exits as soon as none is left, so set this to your longest call. The grace period follows.
  drainSeconds: 20

tls:
  # A Secret with tls.crt and tls.key.
  secretName: ""
  # Also require client certificates that the Secret's ca.crt signed.
  mutual: false
tokens:
  # A Secret whose key `tokens` has one bearer token a line.
  secretName: ""
redis:
  # redis://HOST:PORT or rediss://HOST:PORT, to share keys and Triton sequences between replicas.
  # Without it, each pod has keys of its own, which end with it. config.key_expiry forgets idle ones.
  address: ""
  # A Secret whose key `password` has the password.
  secretName: ""
  # A Secret whose ca.crt signed Redis's certificate, where no public authority did.
  tlsSecretName: ""
  # Also show Redis that Secret's tls.crt and tls.key.
  mutual: false

# The number of worker threads follows the CPU limit, and config.limits.memory the memory limit.
resources:
  requests: { cpu: "1", memory: 256Mi }
  limits: { cpu: "2", memory: 2Gi }

service:
  type: ClusterIP
  annotations: {}

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Percent of the CPU request. 0 turns this target off.
  targetCpu: 70
  # Open streams for each pod. Needs an adapter that offers runnel_streams_open as a pod metric.
  targetStreams: 0
  # Each pod that goes moves its streams, so wait this long and then remove one pod a minute.
  scaleDownAfterSeconds: 600

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # Who may reach each port, as NetworkPolicy peers. An empty list closes the port.
  clients:
    - podSelector: {}
  # With an Ingress, add its controller's pods.
  httpClients:
    - podSelector: {}
  scrapers:
    - namespaceSelector: {}

# Set a key to null to leave it out. OpenShift assigns the three ids itself, so there they are left
# out unless you change them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }

# For an init container that fetches models with a cloud identity.
serviceAccountName: ""
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
