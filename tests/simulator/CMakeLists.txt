# unit_core holds the library's own objects, so the generators and the steps' local work are the real ones.
add_library(simulator STATIC audit.c cost.c member.c simulate.c token.c)
target_link_libraries(simulator PUBLIC unit_core m)

foreach(topic schedules large_jobs faults choice)
  add_executable(simulator_${topic} test_${topic}.c)
  target_link_libraries(simulator_${topic} PRIVATE simulator)
  add_test(NAME simulator.${topic} COMMAND simulator_${topic})
  set_tests_properties(simulator.${topic} PROPERTIES TIMEOUT 600)
endforeach()
target_compile_definitions(simulator_choice PRIVATE ALGORITHMS_PAGE="${PROJECT_SOURCE_DIR}/docs/algorithms.md")
