# Uses an installed Runnel or, given RUNNEL_GIT, fetches and builds its engine.
cmake_minimum_required(VERSION 3.25)
project(Consumer C CXX)

if(RUNNEL_GIT)
  include(FetchContent)
  set(RUNNEL_SERVICE OFF)
  FetchContent_Declare(Runnel GIT_REPOSITORY ${RUNNEL_GIT} GIT_TAG ${RUNNEL_COMMIT})
  FetchContent_MakeAvailable(Runnel)
else()
  find_package(Runnel 0.2 REQUIRED COMPONENTS engine pipeline client)
  add_executable(call call.cc)
  target_link_libraries(call Runnel::client)
endif()

add_executable(embed embed.cc)
target_link_libraries(embed Runnel::engine)

add_executable(resume resume.cc)
target_link_libraries(resume Runnel::pipeline)
