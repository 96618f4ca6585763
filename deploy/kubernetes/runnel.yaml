# Made by: helm template runnel deploy/helm/runnel
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runnel
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: runnel
      app.kubernetes.io/instance: "runnel"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: runnel
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.1.0"
data:
  runnel.yaml: |
    drain_timeout: 20s
    listen: 0.0.0.0:8001
    log:
      format: json
    metrics_listen: 0.0.0.0:8002
    models:
    - /models
---
apiVersion: v1
kind: Service
metadata:
  name: runnel
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.1.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc }
---
# Resolves to every ready pod, so that Runnel's clients can spread their streams. Metrics are here
# alone, which keeps them off a load balancer.
apiVersion: v1
kind: Service
metadata:
  name: runnel-headless
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.1.0"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc }
    - { name: metrics, port: 8002, targetPort: metrics }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runnel
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  # Clients need time to find a new pod before an old one goes.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      app.kubernetes.io/name: runnel
      app.kubernetes.io/instance: "runnel"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: runnel
        app.kubernetes.io/name: runnel
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/config: "432a40508f8258cc327fe53a7d311447bd6d0f1143cf036b0f818f2574bfe225"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: runnel
              app.kubernetes.io/instance: "runnel"
      containers:
        - name: runnel
          image: "runnel:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [runnel]
          args: [serve, --config, /etc/runnel/runnel.yaml]
          ports:
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          startupProbe:
            grpc: { port: 8001, service: "liveness" }
            timeoutSeconds: 3
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            grpc: { port: 8001, service: "liveness" }
            timeoutSeconds: 3
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            grpc: { port: 8001, service: "" }
            timeoutSeconds: 3
            periodSeconds: 5
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: "1"
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: config, mountPath: /etc/runnel, readOnly: true }
      volumes:
        - name: config
          configMap: { name: runnel }
