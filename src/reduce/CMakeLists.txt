add_library(hocket_reduce OBJECT dispatch.c portable.c scalar.c)
target_include_directories(hocket_reduce PUBLIC ${PROJECT_SOURCE_DIR}/src)
set_target_properties(hocket_reduce PROPERTIES C_VISIBILITY_PRESET hidden)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_sources(hocket_reduce PRIVATE avx2.c avx512.c)
  set_source_files_properties(avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
  set_source_files_properties(avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  target_sources(hocket_reduce PRIVATE neon.c)
else()
  message(FATAL_ERROR "hocket supports x86-64 and aarch64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# The loops are vectorised and unrolled by hand, so -O3 would only add code and compile time.
target_compile_options(hocket_reduce PRIVATE $<$<CONFIG:Release>:-O2> -fno-tree-vectorize -fno-tree-slp-vectorize)
if(HOCKET_SANITIZE)
  # Instrumenting this much inlined code takes over twice as long at -O2 with full debug information.
  target_compile_options(hocket_reduce PRIVATE -O1 -g1)
endif()
