find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# It knows nothing of gRPC or of scheduling. yaml-cpp's target has a namespace from version 0.8 on.
runnel_library(runnel_pipeline *.cc audio/*.cc file/*.cc settings/*.cc stages/*.cc
  PUBLIC runnel_engine
  PRIVATE absl::strings absl::str_format absl::time PkgConfig::xxHash
          $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
add_library(Runnel::pipeline ALIAS runnel_pipeline)

# Their loops over samples need the vectoriser, which GCC hardly uses at -O2.
if(NOT RUNNEL_SANITIZE)
  set_source_files_properties(audio/samples.cc stages/window.cc stream_memory.cc
    PROPERTIES COMPILE_OPTIONS -O3)
endif()

runnel_embed_texts(runnel_pipeline recipes.inc recipes/*.yaml NAME_WLE)
