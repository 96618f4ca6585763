apiVersion: v1
kind: Service
metadata:
  {{- include "runnel.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "runnel.selector" . | nindent 4 }}
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc }
---
# Resolves to every ready pod, so that Runnel's clients can spread their streams. Metrics are here
# alone, which keeps them off a load balancer.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "runnel.name" . }}-headless
  labels:
    {{- include "runnel.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "runnel.selector" . | nindent 4 }}
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc }
    - { name: metrics, port: 8002, targetPort: metrics }
