add_library(test_job STATIC
  job.c call.c exact.c failure.c message.c placement.c selection.c sockets.c sweep.c trial.c usage.c)
target_link_libraries(test_job PUBLIC hocket test_oracle PkgConfig::cmocka Threads::Threads)

if(NOT HOCKET_SLOW_TESTS)
  set(part TEST_QUICK=1)
endif()

function(add_library_test name topic hosts)
  add_test(NAME ${name}.${topic} COMMAND library_${topic})
  set_tests_properties(${name}.${topic} PROPERTIES TIMEOUT 900 ENVIRONMENT "TEST_HOSTS=${hosts};${part}")
endfunction()

set(topics_on_any_hosts
  algorithms alloc arguments bindings chains collectives deadlines departures fork mismatch reductions requests
  resources same_bits shrink split threads transfers)
add_custom_target(library_tests)
foreach(topic ${topics_on_any_hosts} endurance huge_counts links many_ranks names settings shortages startup)
  add_executable(library_${topic} test_${topic}.c)
  target_link_libraries(library_${topic} PRIVATE test_job)
  add_dependencies(library_tests library_${topic})
  add_library_test(library ${topic} "")
endforeach()

foreach(topic ${topics_on_any_hosts} huge_counts)
  add_library_test(tcp ${topic} tcp)
endforeach()
foreach(topic ${topics_on_any_hosts})
  add_library_test(interleaved ${topic} abacba)
  if(HOCKET_SLOW_TESTS)
    add_library_test(blocked ${topic} abbcccdddd)
  endif()
endforeach()
