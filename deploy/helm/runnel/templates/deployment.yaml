{{- $modelVolume := include "runnel.modelVolume" . -}}
{{- $secrets := dict "tls" .Values.tls.secretName "tokens" .Values.tokens.secretName "redis" .Values.redis.secretName "redis-tls" .Values.redis.tlsSecretName -}}
{{- $grace := add .Values.shutdown.preStopSeconds .Values.shutdown.drainSeconds 5 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "runnel.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # Clients need time to find a new pod before an old one goes.
  minReadySeconds: 10
  # A new pod may have to wait for the room of one that drains.
  progressDeadlineSeconds: {{ add $grace 600 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "runnel.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "runnel.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # Here and not in a ConfigMap, so that each pod keeps the one that it was made with, and so
        # does its replacement while a rollout is stuck.
        runnel/config: |
          {{- include "runnel.config" . | nindent 10 }}
        {{- range $name, $text := .Values.pipelines }}
        {{- dict (print "runnel/pipeline." $name) $text | toYaml | nindent 8 }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $grace }}
      securityContext:
        {{- include "runnel.podSecurity" . | nindent 8 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "runnel.selector" . | nindent 14 }}
      {{- range $key := list "serviceAccountName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.models.initContainer }}
      {{- $defaults := dict "name" "fetch-models" "securityContext" (include "runnel.containerSecurity" $ | fromYaml) }}
      {{- $container := mergeOverwrite $defaults (deepCopy .) }}
      {{- $mounts := append (.volumeMounts | default list) (dict "name" "models" "mountPath" "/models") }}
      initContainers:
        {{- list (set $container "volumeMounts" $mounts) | toYaml | nindent 8 }}
      {{- end }}
      {{- if .Values.models.image }}
      initContainers:
        {{- include "runnel.copyModelImage" . | nindent 8 }}
      {{- end }}
      containers:
        - name: runnel
          image: {{ include "runnel.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [runnel]
          args:
            - serve
            - --config
            - /etc/runnel/runnel.yaml
            {{- range $name, $_ := .Values.pipelines }}
            - /etc/runnel/{{ $name }}.pipeline.yaml
            {{- end }}
          ports:
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
            {{- if .Values.http.enabled }}
            - { name: http, containerPort: 8000 }
            {{- end }}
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
              sleep: { seconds: {{ .Values.shutdown.preStopSeconds }} }
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "runnel.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/runnel, readOnly: true }
            {{- if $modelVolume }}
            - { name: models, mountPath: /models, readOnly: true }
            {{- end }}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - { name: {{ $name }}, mountPath: /secrets/{{ $name }}, readOnly: true }
            {{- end }}
            {{- end }}
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: runnel.yaml
                fieldRef: { fieldPath: "metadata.annotations['runnel/config']" }
              {{- range $name, $_ := .Values.pipelines }}
              - path: {{ $name }}.pipeline.yaml
                fieldRef: { fieldPath: "metadata.annotations['runnel/pipeline.{{ $name }}']" }
              {{- end }}
        {{- if .Values.models.image }}
        - { name: tools, emptyDir: {} }
        {{- end }}
        {{- with $modelVolume }}
        - name: models
          {{- . | nindent 10 }}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: { secretName: {{ $secret | quote }} }
        {{- end }}
        {{- end }}
