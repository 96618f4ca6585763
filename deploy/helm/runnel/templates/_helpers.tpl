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
{{- if or (hasKey $config "http_listen") (hasKey $config "http_origins") -}}
  {{- fail "set http.enabled and http.origins, not config.http_*, so that the Services have the port" -}}
{{- end -}}
{{- if .Values.http.enabled -}}
  {{- $_ := set $config "http_listen" "0.0.0.0:8000" -}}
  {{- with .Values.http.origins }}{{ $_ := set $config "http_origins" (join "," .) }}{{ end -}}
{{- end -}}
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
{{- if .Values.redis.tlsSecretName -}}
  {{- if not (hasPrefix "rediss://" .Values.redis.address) -}}
    {{- fail "redis.tlsSecretName needs a redis.address that starts with rediss://" -}}
  {{- end -}}
  {{- $_ := set $config "store_ca_file" "/secrets/redis-tls/ca.crt" -}}
  {{- if .Values.redis.mutual -}}
    {{- $_ := set $config "store_certificate_file" "/secrets/redis-tls/tls.crt" -}}
    {{- $_ := set $config "store_key_file" "/secrets/redis-tls/tls.key" -}}
  {{- end -}}
{{- else if .Values.redis.mutual -}}
  {{- fail "redis.mutual needs redis.tlsSecretName" -}}
{{- end -}}
{{- if kindIs "string" $config.models -}}
  {{- toYaml (omit $config "models") }}
models:
  {{- trimSuffix "\n" $config.models | nindent 2 -}}
{{- else -}}
  {{- include "runnel.checkNames" (dict "key" "models" "value" $config.models "text" true) -}}
  {{- toYaml $config -}}
{{- end -}}
{{- end }}

{{/*
Helm has made a boolean of y, Y, yes, on and their opposites before any template runs, and nothing
tells which it was. So fail on one as a key, and as a value where `text` is expected.
*/}}
{{- define "runnel.checkNames" -}}
{{- $at := . -}}
{{- if kindIs "slice" .value -}}
  {{- range .value }}{{ include "runnel.checkNames" (dict "key" $at.key "value" . "text" $at.text) }}{{ end -}}
{{- else if kindIs "map" .value -}}
  {{- range $key, $value := .value -}}
    {{- if has $key (list "true" "false") -}}
      {{- include "runnel.checkNames" (dict "key" $at.key "value" (eq $key "true") "text" true) -}}
    {{- end -}}
    {{- $text := ternary (has $key (list "name" "path" "output" "state")) $at.text (eq $at.key "models") -}}
    {{- include "runnel.checkNames" (dict "key" (printf "%s.%s" $at.key $key) "value" $value "text" $text) -}}
  {{- end -}}
{{- else if and .text (kindIs "bool" .value) -}}
  {{- fail (printf "config.%s: Helm read a name such as y, n, on or off as %v. Put it in quotes, or write `models: |` to pass the list as text" .key .value) -}}
{{- end -}}
{{- end }}

{{- define "runnel.httpPort" -}}
{ name: http, port: 8000, targetPort: http, appProtocol: {{ if .Values.tls.secretName }}https{{ else }}http{{ end }} }
{{- end }}

{{- define "runnel.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "runnel.podSecurity" -}}
{{- $openShift := .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
{{- $context := dict -}}
{{- range $key, $value := .Values.podSecurityContext -}}
  {{- $assigned := and $openShift (eq (toString $value) "65532") -}}
  {{- if not (or $assigned (kindIs "invalid" $value)) }}{{ $_ := set $context $key $value }}{{ end -}}
{{- end -}}
{{- toYaml $context -}}
{{- end }}

{{/* The volume source for /models, or nothing. */}}
{{- define "runnel.modelVolume" -}}
{{- with .Values.models -}}
  {{- if gt (len (compact (list .volume .image .initContainer))) 1 -}}
    {{- fail "set only one of models.volume, models.image and models.initContainer" -}}
  {{- else if .volume }}{{ toYaml .volume -}}
  {{- else if or .image .initContainer }}emptyDir: {}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "runnel.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}
