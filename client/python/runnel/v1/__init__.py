"""Generated from proto/runnel/v1 by client/python/generate.sh."""
