# These compile programs of their own, which a sanitized library could not be linked to.
if(HOCKET_SANITIZE)
  return()
endif()

option(HOCKET_CLUSTER_TESTS "Also test under Slurm, as root, and under the launchers in TEST_PEERS" OFF)
if(NOT HOCKET_CLUSTER_TESTS)
  set(may_skip --may-skip)
endif()

function(add_launcher_test name module)
  add_test(NAME launchers.${name} COMMAND ${Python3_EXECUTABLE} -B ../network/isolate.py ${may_skip} ${module}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(variables PYTHONPATH=${PROJECT_SOURCE_DIR}/tests TEST_EXAMPLE=$<TARGET_FILE:example_allreduce>
    TEST_LIBRARY=$<TARGET_FILE:hocket> TEST_SHELL=$<TARGET_FILE:store_shell> ${ARGN})
  set_tests_properties(launchers.${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77 ENVIRONMENT "${variables}")
endfunction()

add_launcher_test(mpi test_mpi)
add_launcher_test(by_hand test_by_hand)
if(HOCKET_CLUSTER_TESTS)
  add_launcher_test(peer_mpi test_mpi TEST_PEER_MPI=1)
  add_launcher_test(torchrun test_torchrun)
  add_launcher_test(slurm test_slurm)
  set_tests_properties(launchers.peer_mpi launchers.torchrun launchers.slurm PROPERTIES LABELS cluster)
  # On a busy machine, Open MPI 5's launcher can hang as it exits, whatever it has run.
  set_tests_properties(launchers.peer_mpi PROPERTIES RUN_SERIAL ON)
endif()
