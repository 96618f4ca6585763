# runnel_fuzzer(NAME LINK LIBRARY... [SEEDS GLOB...]) makes a libFuzzer target from NAME.cc, which
# ends in _fuzzer. Without RUNNEL_FUZZ it becomes a short test instead.
function(runnel_fuzzer name)
  cmake_parse_arguments(ARG "" "" "LINK;SEEDS" ${ARGN})
  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${name}_corpus)
  file(MAKE_DIRECTORY ${corpus})
  if(ARG_SEEDS)
    file(GLOB seeds ${ARG_SEEDS})
  endif()
  # Named by content, as libFuzzer names its own finds.
  foreach(seed IN LISTS seeds)
    file(SHA1 ${seed} digest)
    file(COPY_FILE ${seed} ${corpus}/${digest} ONLY_IF_DIFFERENT)
  endforeach()

  add_executable(${name} ${name}.cc)
  runnel_target_defaults(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  if(RUNNEL_FUZZ)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name} PRIVATE runnel_short_run)
    add_test(NAME ${name} COMMAND ${name} ${corpus})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  endif()
endfunction()

add_library(runnel_short_run OBJECT short_run.cc)
runnel_target_defaults(runnel_short_run)

runnel_fuzzer(model_fuzzer LINK runnel_engine onnx_proto protobuf::libprotobuf
  SEEDS ../conformance/exports/*.onnx /usr/share/libonnx-testdata/data/node/*/model.onnx)
target_sources(model_fuzzer PRIVATE onnx_mutator.cc)
if(RUNNEL_SERVICE)
  runnel_fuzzer(checkpoint_fuzzer
    LINK runnel_catalog runnel_scheduling runnel_onnx_builder runnel_test_process PkgConfig::xxHash)
  runnel_fuzzer(keys_fuzzer
    LINK runnel_key_service runnel_proto runnel_onnx_builder runnel_test_process)
  runnel_fuzzer(http_fuzzer
    LINK runnel_formats runnel_proto runnel_triton runnel_onnx_builder runnel_test_process)
  runnel_fuzzer(npy_fuzzer LINK runnel_formats)
  runnel_fuzzer(table_fuzzer LINK runnel_formats)
  runnel_fuzzer(request_fuzzer
    LINK runnel_server runnel_proto runnel_onnx_builder runnel_test_process)
  runnel_fuzzer(triton_fuzzer
    LINK runnel_triton runnel_inference_proto runnel_onnx_builder runnel_test_process)
endif()
