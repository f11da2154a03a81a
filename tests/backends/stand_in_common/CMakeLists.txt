# A stand-in carries its vendor's soname, is reached through LD_LIBRARY_PATH, and is never installed.
function(add_stand_in target soname)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PUBLIC stand_in_common)
  # nodelete: its streams are threads. Bsymbolic: two variants of one library may be loaded at once.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${soname}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-ins)
endfunction()

add_library(stand_in_common SHARED collectives.c faults.c memory.c streams.c wire.c)
target_include_directories(stand_in_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(stand_in_common PUBLIC Threads::Threads PRIVATE test_oracle)
target_link_options(stand_in_common PRIVATE LINKER:-z,nodelete)
set_target_properties(stand_in_common PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-ins)
