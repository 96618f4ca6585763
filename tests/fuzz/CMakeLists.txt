# runnel_fuzzer(NAME LINK LIBRARY... [SEEDS GLOB...]) makes a libFuzzer target from NAME.cc, which
# ends in _fuzzer. Without RUNNEL_FUZZ the source is only compiled, so that it keeps up.
function(runnel_fuzzer name)
  cmake_parse_arguments(ARG "" "" "LINK;SEEDS" ${ARGN})
  if(RUNNEL_FUZZ)
    add_executable(${name} ${name}.cc)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${name}_corpus)
    file(MAKE_DIRECTORY ${corpus})
    if(ARG_SEEDS)
      file(GLOB seeds ${ARG_SEEDS})
    endif()
    # Named by content, as libFuzzer names its own finds.
    foreach(seed IN LISTS seeds)
      file(SHA1 ${seed} digest)
      file(COPY_FILE ${seed} ${corpus}/${digest})
    endforeach()
  else()
    add_library(${name} OBJECT ${name}.cc)
  endif()
  runnel_target_defaults(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
endfunction()

runnel_fuzzer(model_fuzzer LINK runnel_engine onnx_proto protobuf::libprotobuf
  SEEDS ../conformance/exports/*.onnx /usr/share/libonnx-testdata/data/node/*/model.onnx)
target_sources(model_fuzzer PRIVATE onnx_mutator.cc)
if(RUNNEL_SERVICE)
  runnel_fuzzer(checkpoint_fuzzer
    LINK runnel_streams runnel_onnx_builder runnel_test_process PkgConfig::xxHash)
  runnel_fuzzer(npy_fuzzer LINK runnel_formats)
  runnel_fuzzer(table_fuzzer LINK runnel_formats)
  runnel_fuzzer(request_fuzzer
    LINK runnel_server runnel_proto runnel_onnx_builder runnel_test_process)
endif()
