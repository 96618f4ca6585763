# Made by: helm template runnel deploy/helm/runnel
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runnel
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: runnel
      app.kubernetes.io/instance: "runnel"
---
apiVersion: v1
kind: Service
metadata:
  name: runnel
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.2.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc }
---
# Resolves to every ready pod, so that Runnel's clients can spread their streams.
apiVersion: v1
kind: Service
metadata:
  name: runnel-headless
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.2.0"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc }
    - { name: metrics, port: 8002, targetPort: metrics }
---
# Every pod, so that those which drain or never start are scraped too.
apiVersion: v1
kind: Service
metadata:
  name: runnel-metrics
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.2.0"
    app.kubernetes.io/component: metrics
    runnel/job: runnel-headless
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
  ports:
    - { name: metrics, port: 8002, targetPort: metrics }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runnel
  labels:
    app.kubernetes.io/name: runnel
    app.kubernetes.io/instance: "runnel"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  # Clients need time to find a new pod before an old one goes.
  minReadySeconds: 10
  # A new pod may have to wait for the room of one that drains.
  progressDeadlineSeconds: 630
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
        app.kubernetes.io/version: 0.2.0
      annotations:
        # Here and not in a ConfigMap, so that each pod keeps the one that it was made with, and so
        # does its replacement while a rollout is stuck.
        runnel/config: |
          drain_timeout: 20s
          listen: 0.0.0.0:8001
          log:
            format: json
          metrics_listen: 0.0.0.0:8002
          models:
          - /models
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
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
          image: "runnel:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [runnel]
          args:
            - serve
            - --config
            - /etc/runnel/runnel.yaml
          ports:
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          # Not gRPC probes: they cannot speak TLS, and would restart a pod that is only full.
          startupProbe:
            httpGet: { port: metrics, path: /healthz }
            timeoutSeconds: 3
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { port: metrics, path: /healthz }
            timeoutSeconds: 3
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { port: metrics, path: /readyz }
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
          downwardAPI:
            items:
              - path: runnel.yaml
                fieldRef: { fieldPath: "metadata.annotations['runnel/config']" }
