# find_package(Runnel COMPONENTS engine client) gives Runnel::engine and Runnel::client. With no
# components, it gives all that are installed.
include(CMakeFindDependencyMacro)

foreach(part engine client)
  if(EXISTS ${CMAKE_CURRENT_LIST_DIR}/${part}.cmake AND
     (NOT Runnel_FIND_COMPONENTS OR part IN_LIST Runnel_FIND_COMPONENTS))
    set(Runnel_${part}_FOUND TRUE)
  endif()
endforeach()
foreach(part ${Runnel_FIND_COMPONENTS})
  if(Runnel_FIND_REQUIRED_${part} AND NOT Runnel_${part}_FOUND)
    set(Runnel_FOUND FALSE)
    set(Runnel_NOT_FOUND_MESSAGE "this installation has no component '${part}'")
    return()
  endif()
endforeach()

if(Runnel_engine_FOUND)
  include(${CMAKE_CURRENT_LIST_DIR}/EngineDependencies.cmake)
  include(${CMAKE_CURRENT_LIST_DIR}/engine.cmake)
endif()
if(Runnel_client_FOUND)
  find_dependency(gRPC CONFIG)
  find_dependency(Threads)
  include(${CMAKE_CURRENT_LIST_DIR}/client.cmake)
endif()
