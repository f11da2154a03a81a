add_library(test_job STATIC job.c call.c failure.c message.c sweep.c trial.c usage.c)
target_link_libraries(test_job PUBLIC hocket test_oracle PkgConfig::cmocka Threads::Threads)

set(topics
  alloc arguments collectives deadlines departures fork huge_counts many_ranks mismatch names reductions
  requests resources settings shortages split startup threads transfers)
add_custom_target(library_tests)
foreach(topic ${topics})
  add_executable(library_${topic} test_${topic}.c)
  target_link_libraries(library_${topic} PRIVATE test_job)
  add_dependencies(library_tests library_${topic})
  add_test(NAME library.${topic} COMMAND library_${topic})
  set_tests_properties(library.${topic} PROPERTIES TIMEOUT 600)
endforeach()
