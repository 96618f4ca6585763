# The stream layer knows nothing of gRPC.
runnel_library(runnel_streams streams/*.cc
  PUBLIC runnel_engine
  PRIVATE absl::strings absl::str_format PkgConfig::xxHash Threads::Threads)
