# These compile programs of their own, which a sanitized library could not be linked to.
if(HOCKET_SANITIZE)
  return()
endif()

add_test(NAME launchers.mpi COMMAND ${Python3_EXECUTABLE} -B -m unittest test_mpi
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(launchers.mpi PROPERTIES TIMEOUT 600
  ENVIRONMENT "TEST_EXAMPLE=$<TARGET_FILE:example_allreduce>;TEST_LIBRARY=$<TARGET_FILE:hocket>")
