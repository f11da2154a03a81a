# These compile programs of their own, which a sanitized library could not be linked to.
if(HOCKET_SANITIZE)
  return()
endif()

add_test(NAME package COMMAND ${Python3_EXECUTABLE} -B -m unittest test_package
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(package PROPERTIES TIMEOUT 300
  ENVIRONMENT "TEST_BUILD=${PROJECT_BINARY_DIR};TEST_CMAKE=${CMAKE_COMMAND}")
