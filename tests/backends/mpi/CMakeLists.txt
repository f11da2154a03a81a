# These compile programs of their own, which a sanitized library could not be linked to.
if(HOCKET_SANITIZE)
  return()
endif()

foreach(family openmpi mpich)
  if(NOT TARGET plugin_mpi-${family})
    message(FATAL_ERROR "The tests need the headers of Debian's ${family}, which `make test` installs")
  endif()
endforeach()

add_host_vendor_test(openmpi test_mpi_backend.OpenMpi)
add_host_vendor_test(mpich test_mpi_backend.Mpich)
add_host_vendor_test(mpi_choice test_mpi_choice)
if(HOCKET_CLUSTER_TESTS)
  add_host_vendor_test(peer_openmpi test_mpi_backend.OpenMpi TEST_PEER_MPI=1)
  add_host_vendor_test(peer_mpich test_mpi_backend.Mpich TEST_PEER_MPI=1)
  set_tests_properties(backends.peer_openmpi backends.peer_mpich PROPERTIES LABELS cluster)
endif()
