apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "runnel.metadata" . | nindent 2 }}
data:
  runnel.yaml: |
    {{- include "runnel.config" . | nindent 4 }}
