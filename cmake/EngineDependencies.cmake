# What the engine links. The build reads this, and so does the installed package.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)
# Newer protobuf needs Abseil, which only its own package file knows. Debian 12's has no such file.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(ONNX REQUIRED)
if(NOT TARGET onnx_proto)
  add_library(onnx_proto ALIAS ONNX::onnx_proto) # Newer versions have a namespace.
endif()
find_package(hwy REQUIRED)
pkg_check_modules(OpenBLAS REQUIRED IMPORTED_TARGET GLOBAL openblas)
pkg_check_modules(xxHash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
