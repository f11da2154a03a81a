foreach(example allreduce recover)
  add_executable(example_${example} ${example}.c)
  target_link_libraries(example_${example} PRIVATE hocket)
endforeach()
