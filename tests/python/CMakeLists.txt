# The package in place. scripts/test-python.sh tests the wheel, and torch tensors too.
if(NOT HOCKET_PYTHON)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
add_test(NAME python
  COMMAND ${Python_EXECUTABLE} -B -m pytest -q -p no:cacheprovider --ignore test_tensors.py
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python PROPERTIES TIMEOUT 600 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
