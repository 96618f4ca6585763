{{- if .Values.networkPolicy.enabled -}}
{{- $ports := dict "grpc" .Values.networkPolicy.clients "metrics" .Values.networkPolicy.scrapers -}}
{{- if .Values.http.enabled }}{{ $_ := set $ports "http" .Values.networkPolicy.httpClients }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "runnel.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "runnel.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := $ports }}
    {{- with $peers }}
    - ports:
        - port: {{ $port }}
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
