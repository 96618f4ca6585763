# `runnel serve --help` lists every setting. Changes to the models are picked up while serving.
listen: 127.0.0.1:8001
metrics_listen: 127.0.0.1:8002
models:
  - /usr/share/runnel/models
