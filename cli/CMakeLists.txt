find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

add_executable(hocket_cli
  main.c arguments.c json.c
  run/command.c run/launch.c run/supervisor.c run/ranks.c run/verdict.c run/descendants.c
  run/output.c run/merger.c run/placement.c
  doctor/command.c doctor/facts.c doctor/machine.c doctor/network.c doctor/vendors.c doctor/apart.c doctor/backends.c
  doctor/topology.c doctor/paths.c doctor/self_test.c doctor/advice.c doctor/print_text.c doctor/print_json.c
  doctor/files.c
  status/command.c status/sources.c status/records.c status/groups.c status/tables.c status/grid.c
  status/as_json.c status/words.c ../src/engine/record.c ../src/engine/record_scan.c ../src/base/text.c
  bench/command.c bench/options.c bench/sweep.c bench/measure.c bench/collectives.c bench/buffers.c
  bench/pattern.c bench/report.c)
set_target_properties(hocket_cli PROPERTIES OUTPUT_NAME hocket)
target_include_directories(hocket_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(hocket_cli PRIVATE hocket PkgConfig::hwloc Threads::Threads m ${CMAKE_DL_LIBS})
install(TARGETS hocket_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
