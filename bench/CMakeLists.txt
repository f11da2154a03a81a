# race.py builds the race itself, once for each MPI.
add_executable(footprint EXCLUDE_FROM_ALL footprint.c)
target_link_libraries(footprint PRIVATE hocket)
