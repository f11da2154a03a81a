add_executable(network_rank rank.c)
target_link_libraries(network_rank PRIVATE test_job)

set(topics collectives addresses cut_links unreachable_root)
if(HOCKET_SLOW_TESTS)
  list(APPEND topics poor_links recovery)
else()
  # Only here may a machine that allows no namespaces skip these tests.
  set(may_skip --may-skip)
endif()

foreach(topic ${topics})
  add_test(NAME network.${topic} COMMAND ${Python3_EXECUTABLE} -B isolate.py ${may_skip} test_${topic}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(network.${topic} PROPERTIES
    TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT "TEST_RANK=$<TARGET_FILE:network_rank>")
endforeach()
