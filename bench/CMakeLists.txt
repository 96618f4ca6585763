# The programs that `./dev bench` drives, in build/bench. It installs the peers in build/peers, and
# a peer that is not there has no target.
find_package(nlohmann_json REQUIRED)
set(peers ${PROJECT_BINARY_DIR}/peers)

function(runnel_benchmark name source)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${source})
  runnel_target_defaults(bench_${name})
  target_link_libraries(bench_${name} PRIVATE ${ARGN})
endfunction()

function(runnel_peer name include library)
  if(EXISTS ${include} AND EXISTS "${library}")
    add_library(peer::${name} SHARED IMPORTED)
    set_target_properties(peer::${name} PROPERTIES IMPORTED_LOCATION ${library}
                          INTERFACE_INCLUDE_DIRECTORIES ${include})
    runnel_benchmark(${name} engines/${name}.cc bench_contestant peer::${name})
  endif()
endfunction()

runnel_library(bench_contestant engines/contestant.cc PRIVATE nlohmann_json::nlohmann_json)
runnel_benchmark(runnel engines/runnel.cc bench_contestant runnel_engine hwy::hwy)

runnel_benchmark(limit engines/limit.cc)
target_compile_options(bench_limit PRIVATE -O3 -march=native -ffp-contract=fast)
runnel_benchmark(openblas engines/openblas.cc bench_contestant PkgConfig::OpenBLAS)
target_compile_options(bench_openblas PRIVATE -O3 -march=native -ffast-math)

runnel_peer(onednn ${peers}/conda/include ${peers}/conda/lib/libdnnl.so)
# The makers' own build, from their wheel, which lacks only the headers.
runnel_peer(onnxruntime ${peers}/conda/include/onnxruntime/core/session ${peers}/libonnxruntime.so.1)
file(GLOB openvino ${peers}/openvino/libs/libopenvino.so.*)
runnel_peer(openvino ${peers}/openvino/include "${openvino}")
# It needs no header.
runnel_peer(tract ${peers}/tract ${peers}/libtract.so)
if(TARGET peer::tract)
  set_target_properties(peer::tract PROPERTIES IMPORTED_NO_SONAME ON)
endif()

runnel_benchmark(socket_load services/socket_load.cc Boost::headers Threads::Threads)
runnel_library(bench_peer_service services/peer_service.cc PUBLIC runnel_proto
  PRIVATE absl::synchronization)
runnel_benchmark(echo services/echo.cc bench_peer_service)
if(TARGET peer::onnxruntime)
  runnel_benchmark(baseline services/baseline.cc bench_peer_service peer::onnxruntime)
endif()
