include(${PROJECT_SOURCE_DIR}/plugins/cuda_runtime/table.cmake)
if(NOT TARGET cuda_runtime_table)
  return()
endif()

# It takes the soname of the headers' version, which the plug-ins try first.
file(STRINGS ${HOCKET_CUDA_HEADERS}/cuda_runtime_api.h version_line REGEX "^#define CUDART_VERSION")
string(REGEX MATCH "[0-9][0-9]" major "${version_line}")
add_stand_in(stand_in_cuda libcudart.so.${major} capture.c devices.c memory.c streams.c)
target_include_directories(stand_in_cuda PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(stand_in_cuda SYSTEM PUBLIC ${HOCKET_CUDA_HEADERS})
