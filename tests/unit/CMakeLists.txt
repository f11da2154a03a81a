# Parts that the version script hides, linked from the library's own objects.
add_library(unit_core STATIC)
target_link_libraries(unit_core PUBLIC hocket_core hocket_reduce Threads::Threads PkgConfig::cmocka)
get_target_property(inlines_across_files hocket_core INTERPROCEDURAL_OPTIMIZATION_RELEASE)

foreach(topic base meeting)
  add_executable(unit_${topic} test_${topic}.c)
  target_link_libraries(unit_${topic} PRIVATE unit_core)
  if(inlines_across_files)
    set_target_properties(unit_core unit_${topic} PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
  endif()
  add_test(NAME unit.${topic} COMMAND unit_${topic})
  set_tests_properties(unit.${topic} PROPERTIES TIMEOUT 300)
endforeach()
