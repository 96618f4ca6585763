find_package(gRPC CONFIG REQUIRED)

# runnel_proto_library(NAME FILE...), with paths from this folder, which are also those of the
# generated headers: "runnel/v1/runnel.grpc.pb.h".
function(runnel_proto_library name)
  foreach(file ${ARGN})
    string(REGEX REPLACE "\\.proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${file})
    list(APPEND sources ${stem}.pb.cc ${stem}.grpc.pb.cc)
    list(APPEND headers ${stem}.pb.h ${stem}.grpc.pb.h)
  endforeach()
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc -I . --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
            --grpc_out ${CMAKE_CURRENT_BINARY_DIR}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${ARGN}
    DEPENDS ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
  target_link_libraries(${name} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
endfunction()

runnel_proto_library(runnel_proto runnel/v1/runnel.proto)
runnel_proto_library(runnel_health_proto grpc/health/v1/health.proto)
runnel_proto_library(runnel_inference_proto inference/inference.proto)
