runnel_library(runnel_onnx_builder onnx_builder.cc stream_models.cc
  PUBLIC runnel_engine
  PRIVATE onnx_proto protobuf::libprotobuf)
target_compile_options(runnel_onnx_builder PRIVATE -O0)

runnel_library(runnel_test_process process.cc server_process.cc temporary_folder.cc)
target_compile_options(runnel_test_process PRIVATE -O0)
target_compile_definitions(runnel_test_process PRIVATE RUNNEL_BINARY="${PROJECT_BINARY_DIR}/runnel")

runnel_library(runnel_model_calls layers.cc model_calls.cc PUBLIC runnel_onnx_builder)

if(RUNNEL_SERVICE)
  runnel_library(runnel_test_stream test_stream.cc
    PUBLIC runnel_scheduling runnel_onnx_builder runnel_test_process GTest::gmock)
  target_compile_options(runnel_test_stream PRIVATE -O0)
endif()
