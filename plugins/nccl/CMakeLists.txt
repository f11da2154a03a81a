include(${PROJECT_SOURCE_DIR}/plugins/cuda_runtime/table.cmake)
find_path(HOCKET_NCCL_HEADERS nccl.h HINTS ENV NCCL_HOME ${HOCKET_CUDA_HEADERS} PATH_SUFFIXES include)
if(NOT TARGET cuda_runtime_table OR NOT HOCKET_NCCL_HEADERS)
  message(STATUS "Building without the nccl back end, which needs the headers of CUDA and NCCL")
  return()
endif()

find_folder_beside(${HOCKET_NCCL_HEADERS} nccl nccl_folder)
add_plugin(nccl errors.c open.c plugin.c post.c settle.c side_stream.c table.c teardown.c tickets.c transfers.c types.c)
target_include_directories(plugin_nccl SYSTEM PRIVATE ${HOCKET_NCCL_HEADERS})
target_compile_definitions(plugin_nccl PRIVATE NCCL_FOLDER="${nccl_folder}")
target_link_libraries(plugin_nccl PRIVATE cuda_runtime_table)
# Its threads and its exit handler must outlive a dlclose.
target_link_options(plugin_nccl PRIVATE LINKER:-z,nodelete)
