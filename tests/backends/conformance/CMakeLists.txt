add_library(conformance_suite STATIC collectives.c device.c flight.c groups.c refusals.c suite.c transfers.c)
target_include_directories(conformance_suite PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(conformance_suite PUBLIC test_job ${CMAKE_DL_LIBS})

add_executable(conformance main.c)
target_link_libraries(conformance PRIVATE conformance_suite)

# Registers the suite as the test backends.conformance.NAME.
#   BACKEND      the value of HOCKET_BACKEND
#   MEMORY       host (the default), cuda or npu
#   RANKS        how many there must be; the default is 3
#   LAUNCHER     a command to use instead of `hocket run`, such as mpirun -n 3
#   STAND_INS    puts the stand-ins on the library path, and makes their misuse fatal
#   ENVIRONMENT  more variables, as NAME=VALUE
#   PARTS        runs only these
function(add_conformance_test name)
  cmake_parse_arguments(PARSE_ARGV 1 given STAND_INS "BACKEND;MEMORY;RANKS" "LAUNCHER;ENVIRONMENT;PARTS")
  if(NOT given_MEMORY)
    set(given_MEMORY host)
  endif()
  if(NOT given_RANKS)
    set(given_RANKS 3)
  endif()
  if(NOT given_LAUNCHER)
    set(given_LAUNCHER ${PROJECT_BINARY_DIR}/bin/hocket run -n ${given_RANKS})
  endif()
  set(variables HOCKET_BACKEND=${given_BACKEND} HOCKET_TIMEOUT=60 HOCKET_RECORDS=off CONFORMANCE_RANKS=${given_RANKS})
  if(given_STAND_INS)
    list(APPEND variables LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand-ins STAND_IN_MISUSE=fatal)
  endif()
  list(APPEND variables ${given_ENVIRONMENT})
  add_test(NAME backends.conformance.${name}
    COMMAND ${given_LAUNCHER} $<TARGET_FILE:conformance> ${given_MEMORY} ${given_PARTS})
  set_tests_properties(backends.conformance.${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${variables}")
endfunction()

add_conformance_test(native BACKEND native)
