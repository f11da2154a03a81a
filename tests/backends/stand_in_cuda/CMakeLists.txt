include(${PROJECT_SOURCE_DIR}/plugins/cuda_runtime/table.cmake)
if(NOT TARGET cuda_runtime_table)
  return()
endif()

# It takes the soname of the headers' version, which the plug-ins try first.
file(STRINGS ${HOCKET_CUDA_HEADERS}/cuda_runtime_api.h version_line REGEX "^#define CUDART_VERSION")
string(REGEX MATCH "[0-9][0-9]" major "${version_line}")
set(sources capture.c devices.c memory.c streams.c)
add_stand_in(stand_in_cuda libcudart.so.${major} ${sources})
# One that says it is CUDA 12.1, off the search path, as a PyTorch wheel would bring.
add_stand_in(stand_in_cuda_12 libcudart.so.12 ${sources})
target_compile_definitions(stand_in_cuda_12 PRIVATE OWN_VERSION=12010)
set_target_properties(stand_in_cuda_12 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-ins/cuda-12.1)
foreach(target stand_in_cuda stand_in_cuda_12)
  target_include_directories(${target} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(${target} SYSTEM PUBLIC ${HOCKET_CUDA_HEADERS})
endforeach()
