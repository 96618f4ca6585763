runnel_test(engine_test *.cc */*.cc LINK runnel_engine runnel_onnx_builder)
