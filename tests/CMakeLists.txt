find_package(GTest REQUIRED)

add_executable(ringside-unit-tests
  simulator/scenario.cc simulator/simulation.cc
  unit/format_test.cc unit/long_jobs_test.cc unit/simulated_jobs_test.cc)
target_include_directories(ringside-unit-tests PRIVATE .)
target_link_libraries(ringside-unit-tests PRIVATE ringside_output ringside_probe GTest::gtest_main)
add_test(NAME unit COMMAND ringside-unit-tests --gtest_brief=1)
