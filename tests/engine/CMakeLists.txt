runnel_test(engine_test *.cc */*.cc LINK runnel_engine runnel_onnx_builder runnel_model_calls
  runnel_test_process)
target_compile_definitions(engine_test PRIVATE MODELS_PAGE="${PROJECT_SOURCE_DIR}/docs/models.md")
# It writes ONNX's protobuf messages itself.
runnel_test(model_names_test onnx/names/*.cc
  LINK runnel_engine runnel_test_process onnx_proto protobuf::libprotobuf)
# Both this test and ThreadSanitizer replace operator new.
if(NOT RUNNEL_SANITIZE MATCHES thread)
  runnel_test(allocation_test runtime/allocation/*.cc LINK runnel_model_calls)
endif()
