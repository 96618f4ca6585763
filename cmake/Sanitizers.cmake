set(RUNNEL_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(RUNNEL_FUZZ "Build the libFuzzer targets, which needs Clang" OFF)

if(RUNNEL_SANITIZE)
  # -O1 and line tables alone keep the build quick and the reports readable.
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG")
  add_compile_options(-fsanitize=${RUNNEL_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RUNNEL_SANITIZE})
  # Catches an index past a vector's size but within its memory.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
if(RUNNEL_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()
