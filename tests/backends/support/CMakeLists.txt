add_executable(support_table table.c)
target_link_libraries(support_table PRIVATE hocket_internal)

# It needs every plug-in, which only CI is sure to build.
if(HOCKET_SLOW_TESTS)
  add_test(NAME backends.support_table
    COMMAND ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/scripts/support_table.py ${PROJECT_BINARY_DIR} --check)
endif()
