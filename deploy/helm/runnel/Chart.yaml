apiVersion: v2
name: runnel
description: Serves recurrent ONNX models to many live streams
type: application
version: 0.2.0
appVersion: 0.2.0
# For preStop's sleep action.
kubeVersion: ">=1.30.0-0"
