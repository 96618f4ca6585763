version: v2
lint:
  use:
    - STANDARD
  # Protocols that others define, and whose names are theirs.
  ignore:
    - grpc
    - inference
