if(NOT TARGET plugin_nccl)
  return()
endif()

foreach(target stand_in_nccl stand_in_old_nccl)
  add_stand_in(${target} libnccl.so.2 calls.c communicators.c jobs.c kernels.c)
  target_include_directories(${target} SYSTEM PRIVATE ${HOCKET_NCCL_HEADERS})
  target_link_libraries(${target} PRIVATE stand_in_cuda test_oracle)
endforeach()
# As NCCL 2.21: no ncclCommInitRankScalable and no fp8, and unfinished calls are kept by the calling thread.
target_compile_definitions(stand_in_old_nccl PRIVATE OLD_NCCL)
set_target_properties(stand_in_old_nccl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-ins/nccl-2.21)
