add_stand_in(stand_in_acl libascendcl.so devices.c streams.c)
target_include_directories(stand_in_acl PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_stand_in(stand_in_hccl libhccl.so calls.c comms.c)
target_link_libraries(stand_in_hccl PUBLIC stand_in_acl)
