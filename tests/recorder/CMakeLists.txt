add_executable(recorder_rank rank.c)
target_link_libraries(recorder_rank PRIVATE hocket)
add_library(stuck_disk MODULE stuck_disk.c)
set_target_properties(stuck_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(programs TEST_COMMAND=$<TARGET_FILE:hocket_cli> TEST_RANK=$<TARGET_FILE:recorder_rank>
  TEST_STUCK_DISK=$<TARGET_FILE:stuck_disk>)
foreach(part live failures files trace)
  add_test(NAME recorder_${part}
    COMMAND ${Python3_EXECUTABLE} -B -m unittest test_${part}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(recorder_${part} PROPERTIES TIMEOUT 300 ENVIRONMENT "${programs}")
endforeach()
