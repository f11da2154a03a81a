add_executable(network_rank rank.c)
target_link_libraries(network_rank PRIVATE test_job)
