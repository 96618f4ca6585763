{{/* Leaves room for "-headless" within a name's 63 characters. */}}
{{- define "runnel.name" -}}
{{- $name := ternary .Release.Name (printf "%s-runnel" .Release.Name) (contains "runnel" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "runnel.selector" -}}
app.kubernetes.io/name: runnel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "runnel.labels" -}}
{{ include "runnel.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "runnel.metadata" -}}
name: {{ include "runnel.name" . }}
labels:
  {{- include "runnel.labels" . | nindent 2 }}
{{- end }}

{{/* runnel.yaml: the user's `config`, and the settings that other values imply. */}}
{{- define "runnel.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- if hasKey $config "drain_timeout" -}}
  {{- fail "set shutdown.drainSeconds, not config.drain_timeout, so that the grace period fits" -}}
{{- end -}}
{{- $_ := set $config "drain_timeout" (printf "%vs" .Values.shutdown.drainSeconds) -}}
{{- if .Values.tls.secretName -}}
  {{- $tls := dict "certificate" "/secrets/tls/tls.crt" "key" "/secrets/tls/tls.key" -}}
  {{- if .Values.tls.mutual }}{{ $_ := set $tls "client_ca" "/secrets/tls/ca.crt" }}{{ end -}}
  {{- $_ := set $config "tls" $tls -}}
{{- else if .Values.tls.mutual -}}
  {{- fail "tls.mutual needs tls.secretName" -}}
{{- end -}}
{{- if .Values.tokens.secretName }}{{ $_ := set $config "token_file" "/secrets/tokens/tokens" }}{{ end -}}
{{- with .Values.redis.address }}{{ $_ := set $config "store" . }}{{ end -}}
{{- if .Values.redis.secretName }}{{ $_ := set $config "store_password_file" "/secrets/redis/password" }}{{ end -}}
{{- toYaml $config -}}
{{- end }}

{{/* The volume source for /models, or nothing. */}}
{{- define "runnel.modelVolume" -}}
{{- with .Values.models -}}
  {{- if gt (len (compact (list .volume .image .initContainer))) 1 -}}
    {{- fail "set only one of models.volume, models.image and models.initContainer" -}}
  {{- else if .volume }}{{ toYaml .volume -}}
  {{- else if .image }}{{ toYaml (dict "image" (dict "reference" .image)) -}}
  {{- else if .initContainer }}emptyDir: {}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* The kubelet's gRPC probe cannot speak TLS, so with TLS it asks the metrics port. */}}
{{- define "runnel.probe" -}}
{{- if .tls -}}
httpGet: { port: metrics, path: {{ .path }} }
{{- else -}}
grpc: { port: 8001, service: {{ .service | quote }} }
{{- end }}
timeoutSeconds: 3
{{- end }}

{{- define "runnel.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}
