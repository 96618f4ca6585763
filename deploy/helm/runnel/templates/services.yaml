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
    {{- if .Values.http.enabled }}
    - {{ include "runnel.httpPort" . }}
    {{- end }}
---
# Resolves to every ready pod, so that Runnel's clients can spread their streams.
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
    {{- if .Values.http.enabled }}
    - {{ include "runnel.httpPort" . }}
    {{- end }}
---
# Every pod, so that those which drain or never start are scraped too.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "runnel.name" . }}-metrics
  labels:
    {{- include "runnel.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
    runnel/job: {{ include "runnel.name" . }}-headless
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "runnel.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 8002, targetPort: metrics }
