foreach(module faults vendor)
  add_library(doctor_${module} MODULE ${module}.c)
  target_link_libraries(doctor_${module} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(doctor_${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

add_executable(doctor_survey test_survey.c)
target_link_libraries(doctor_survey PRIVATE hocket PkgConfig::cmocka)
add_test(NAME doctor.survey COMMAND doctor_survey)

if(NOT HOCKET_SLOW_TESTS)
  set(may_skip --may-skip)
endif()
set(variables PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/command TEST_COMMAND=$<TARGET_FILE:hocket_cli>
  TEST_FAULTS=$<TARGET_FILE:doctor_faults> TEST_VENDOR=$<TARGET_FILE:doctor_vendor>
  TEST_SANITIZE=${HOCKET_SANITIZE})
foreach(topic report settings secrets matrix self_test surroundings)
  set(runner -m unittest)
  if(topic STREQUAL surroundings)
    set(runner ${PROJECT_SOURCE_DIR}/tests/network/isolate.py ${may_skip})
  endif()
  add_test(NAME doctor.${topic} COMMAND ${Python3_EXECUTABLE} -B ${runner} test_${topic}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(doctor.${topic} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT "${variables}")
endforeach()
