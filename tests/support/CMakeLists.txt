find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

runnel_library(runnel_onnx_builder onnx_builder.cc
  PUBLIC runnel_engine
  PRIVATE onnx_proto protobuf::libprotobuf)
target_compile_options(runnel_onnx_builder PRIVATE -O0)
