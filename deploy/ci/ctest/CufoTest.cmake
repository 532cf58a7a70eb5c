# add_cufo_test(NAME PATH [WORD...]) makes a CTest test of `cufo test PATH WORD...`.
# PATH and the words' paths start from the current source folder. CUFO_SERVER and CUFO_TOKEN are read when it runs.
find_program(CUFO_EXECUTABLE cufo REQUIRED)

function(add_cufo_test name path)
  cmake_parse_arguments(PARSE_ARGV 2 cufo "" "" "")
  cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  add_test(
    NAME "${name}"
    COMMAND "${CUFO_EXECUTABLE}" test "${path}" ${cufo_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  # At its own time limit CTest would otherwise kill cufo, which could then not cancel its jobs. It takes CMake 3.27.
  set_tests_properties(
    "${name}" PROPERTIES LABELS cufo SKIP_RETURN_CODE 77 TIMEOUT_SIGNAL_NAME SIGTERM TIMEOUT_SIGNAL_GRACE_PERIOD 10)
endfunction()
