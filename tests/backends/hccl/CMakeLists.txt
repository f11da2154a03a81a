add_custom_target(hccl_tests)
foreach(topic failures vendor)
  add_executable(hccl_${topic} test_${topic}.c rig.c)
  target_link_libraries(hccl_${topic} PRIVATE conformance_suite stand_in_hccl)
  add_dependencies(hccl_${topic} plugin_hccl)
  add_dependencies(hccl_tests hccl_${topic})
endforeach()

function(add_hccl_test name topic)
  add_test(NAME backends.hccl.${name} COMMAND hccl_${topic})
  set_tests_properties(backends.hccl.${name} PROPERTIES TIMEOUT 600
    ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand-ins;STAND_IN_MISUSE=fatal;${ARGN}")
endfunction()

add_hccl_test(failures failures)
add_hccl_test(vendor vendor)
add_conformance_test(hccl BACKEND hccl MEMORY npu STAND_INS)
if(HOCKET_SLOW_TESTS)
  add_hccl_test(tcp.failures failures TEST_HOSTS=tcp)
  add_conformance_test(hccl.slow_streams BACKEND auto MEMORY npu RANKS 2 STAND_INS
    ENVIRONMENT STAND_IN_STREAM_DELAY_US=300 PARTS requests stream_order transfers batches)
endif()
