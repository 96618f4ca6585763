# Every setting of `runnel serve`. From a checkout:
#
#   build/runnel serve --config config/example.yaml
#
# Paths are relative to this file. Flags override it: the flag for `tls.key` is `--tls-key`.
# Outside `models`, the values shown are the defaults, and lines that are commented out have none.

models:
  # A file is served under its stem. A folder holds NAME.onnx, NAME/model.onnx or
  # NAME/VERSION/model.onnx, or the same with .pipeline.yaml in place of .onnx.
  - ../examples/vad/vad.onnx

  # The same file again, under another name and with settings.
  - path: ../examples/vad/vad.onnx
    name: vad_any_packet
    frame: {audio: "320:320"}  # Take samples in pieces of any length: WINDOW:HOP.
    sample_rate: 16000         # Of its audio. Unset, a pinned `sr` or the file's metadata gives it.
    unscaled: false            # True if it takes audio in int16's range, not in [-1, 1).
    output: [speech]           # Return only these.
    precision: f32             # f32, bf16 or int8.
    on_update: restart         # For live streams from other weights: restart, keep or fail.

  # A file or a folder inside a built-in pipeline. `runnel recipe` lists them.
  # - path: silero_vad.onnx
  #   recipe: silero-vad
  #   stage: {speech: {threshold: 0.6}}  # Override settings of its stages.

  # With no path, an entry gives settings to a model that is found in a folder.
  # - name: silero_vad
  #   set: {sr: 16000}          # Pin an input.
  #   shape: {input: [1, 576]}  # Refuse chunks of other shapes. `any` leaves an axis free.
  #   state: {stateN: state}    # Name a state pair, as OUTPUT: INPUT. Or `carry`, `only` or `none`.
  #   initial: {state: 0}       # Where state starts: a number, a list or a .npy file.
  #   overlap_add: {out: 128}   # Sum an output's overlapping blocks.

listen: 127.0.0.1:8001          # gRPC. 0.0.0.0:8001 takes calls from other machines.
metrics_listen: 127.0.0.1:8002  # /metrics, /healthz, /readyz and the status page.
# threads: 4                    # Unset follows the CPUs and the CPU quota.
drain_timeout: 20s              # After SIGTERM, serve streams that cannot move for this long.
keep_replaced: 1h               # Checkpoints find a replaced model this long after its last stream.
keepalive: 30s                  # Ping a silent peer after this long.
reload_interval: 2s             # Check for changed models. 0 waits for SIGHUP.

# http_listen: 127.0.0.1:8000              # Recordings, WebSockets, REST and the browser page.
# http_origins: [https://app.example.com]  # Other sites whose pages may call it. "*" is any.
http_timeout: 10s                          # For a request's headers, or a pause in a body.

log:
  format: text  # Or json.
  level: info   # debug, info, warning or error.

# tls:
#   certificate: tls/tls.crt
#   key: tls/tls.key
#   client_ca: tls/ca.crt  # Require client certificates.
# token_file: tokens.txt   # One to a line: `TOKEN` or `NAME: TOKEN`.
# operator: [token:ops]    # May list everyone's streams. Or certificate:NAME.

store: memory  # redis://HOST:PORT shares keys and Triton sequences between replicas.
# store_password_file: redis-password.txt
# store_ca_file: redis-ca.pem  # These three are for rediss://.
# store_certificate_file: redis-client.pem
# store_key_file: redis-client.key
key_expiry: never  # Or days, such as 90d.
store_expiry: 10m
store_timeout: 1s

limits:
  # memory: 8GiB             # Unset, most of what the container or the machine has.
  streams: 100000
  message_bytes: 16MiB
  message_commands: 65536
  result_bytes: 64MiB
  recording_bytes: 256MiB
  call_queued_bytes: 16MiB
  queued_bytes: 1GiB
  idle_timeout: 10m     # 0 never closes an idle stream.
  overload_wait: 10ms   # 0 never sheds load.
  shared_delay: 1500ms  # 0 hands an excess back as soon as it is known.
  batch_wait: 3ms       # 0 never waits for a fuller batch.
  chunk_elements: 16777216
  trips: 1024
  plans: 64
  model_bytes: 2GiB
