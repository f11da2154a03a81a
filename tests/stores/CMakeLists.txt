add_executable(store_shell shell.c)
add_executable(store_callbacks test_callbacks.c)
foreach(program store_shell store_callbacks)
  target_link_libraries(${program} PRIVATE unit_core)
endforeach()

if(HOCKET_CLUSTER_TESTS)
  set(strictness TEST_NEVER_SKIP=1)
endif()
add_test(NAME stores.callbacks COMMAND store_callbacks)
foreach(topic file tcp redis launchers)
  add_test(NAME stores.${topic} COMMAND ${Python3_EXECUTABLE} -B -m unittest test_${topic}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(stores.${topic} PROPERTIES TIMEOUT 300
    ENVIRONMENT "TEST_SHELL=$<TARGET_FILE:store_shell>;TEST_EXAMPLE=$<TARGET_FILE:example_allreduce>;${strictness}")
endforeach()
