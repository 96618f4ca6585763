# `runnel serve --help` lists every setting. Changes to the models are picked up while serving.
listen: 127.0.0.1:8001
metrics_listen: 127.0.0.1:8002
# http_listen: 127.0.0.1:8000  # WebSockets, REST, and a page to try the models in a browser.
models:
  - /usr/share/runnel/models
