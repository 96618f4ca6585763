{{- if .Values.autoscaling.enabled -}}
{{- $scaling := .Values.autoscaling -}}
{{- if not (or $scaling.targetCpu $scaling.targetStreams) -}}
  {{- fail "autoscaling needs autoscaling.targetCpu or autoscaling.targetStreams" -}}
{{- end -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "runnel.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "runnel.name" . }} }
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    {{- with $scaling.targetCpu }}
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ . }} }
    {{- end }}
    {{- with $scaling.targetStreams }}
    - type: Pods
      pods:
        metric: { name: runnel_streams_open }
        target: { type: AverageValue, averageValue: "{{ int . }}" }
    {{- end }}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: {{ $scaling.scaleDownAfterSeconds }}
      policies:
        - { type: Pods, value: 1, periodSeconds: 60 }
{{- end }}
