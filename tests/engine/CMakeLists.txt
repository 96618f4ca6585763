runnel_test(engine_test *.cc */*.cc LINK runnel_engine runnel_onnx_builder runnel_model_calls)
runnel_test(allocation_test runtime/allocation/*.cc LINK runnel_model_calls)
