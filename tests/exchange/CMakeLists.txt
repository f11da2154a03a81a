# The start-up exchange through its internal interface, so the harness is linked to the library's own objects.
add_library(exchange_support STATIC
  ../library/job.c ../library/placement.c ../library/selection.c ../library/usage.c
  memory_store.c namespaces.c ranks.c)
target_link_libraries(exchange_support PUBLIC unit_core)

add_custom_target(exchange_tests)
foreach(topic allgather failures frames hosts strangers topology)
  add_executable(exchange_${topic} test_${topic}.c)
  target_link_libraries(exchange_${topic} PRIVATE exchange_support)
  add_dependencies(exchange_tests exchange_${topic})
  add_test(NAME exchange.${topic} COMMAND exchange_${topic})
  set_tests_properties(exchange.${topic} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endforeach()
