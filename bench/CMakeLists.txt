# race.py builds the race itself, once for each MPI.
add_executable(footprint EXCLUDE_FROM_ALL footprint.c)
target_link_libraries(footprint PRIVATE hocket)

add_executable(startup_hocket EXCLUDE_FROM_ALL startup_hocket.c)
target_link_libraries(startup_hocket PRIVATE hocket)

# Drives the start-up exchange, which the library hides, and counts its socket calls.
add_executable(startup_traffic EXCLUDE_FROM_ALL startup_traffic.c)
target_link_libraries(startup_traffic PRIVATE hocket_internal)
target_link_options(startup_traffic PRIVATE LINKER:--wrap=connect,--wrap=accept4,--wrap=send,--wrap=recv)

# Loads two builds of the library itself.
add_executable(versus EXCLUDE_FROM_ALL versus.c)
target_link_libraries(versus PRIVATE ${CMAKE_DL_LIBS})

if(TARGET plugin_cuda AND TARGET plugin_nccl)
  add_executable(gpu_race gpu_race.c)
  target_link_libraries(gpu_race PRIVATE hocket cuda_runtime_table)
  add_dependencies(gpu_race plugin_cuda plugin_nccl)
endif()
