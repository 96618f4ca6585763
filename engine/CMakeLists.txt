runnel_library(runnel_engine *.cc */*.cc
  PUBLIC absl::status absl::statusor absl::strings
  PRIVATE absl::str_format absl::flat_hash_map absl::flat_hash_set hwy::hwy
          onnx_proto protobuf::libprotobuf PkgConfig::OpenBLAS PkgConfig::xxHash Threads::Threads)
add_library(Runnel::engine ALIAS runnel_engine)

# A unity build takes a folder at a time. Each kernel stays alone, since it includes itself once for
# each instruction set.
set_target_properties(runnel_engine PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder algebra analysis graph onnx ops passes plan program runtime structure values)
  file(GLOB sources ${folder}/*.cc)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()

# Their many inlined vector calls take minutes to instrument in full. Memory is still checked.
if(RUNNEL_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  set_source_files_properties(kernels/map.cc kernels/gates.cc kernels/tiles.cc PROPERTIES
    COMPILE_FLAGS -fsanitize-address-outline-instrumentation COMPILE_OPTIONS
    "-fno-sanitize=undefined,fuzzer-no-link;-fno-sanitize-address-use-after-scope")
endif()
