# Parts that the version script hides, linked from the library's own objects.
add_library(unit_core INTERFACE)
target_link_libraries(unit_core INTERFACE hocket_internal PkgConfig::cmocka)

foreach(topic base chain meeting)
  add_executable(unit_${topic} test_${topic}.c)
  target_link_libraries(unit_${topic} PRIVATE unit_core)
  add_test(NAME unit.${topic} COMMAND unit_${topic})
  set_tests_properties(unit.${topic} PROPERTIES TIMEOUT 300)
endforeach()
