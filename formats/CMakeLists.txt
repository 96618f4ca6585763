pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile libmpg123)

runnel_library(runnel_formats *.cc
  PUBLIC runnel_engine
  PRIVATE absl::strings PkgConfig::sndfile)
runnel_embeddable(runnel_formats)
