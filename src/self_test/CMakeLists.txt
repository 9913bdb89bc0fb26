add_executable(ringside-self-test job.cc)
target_link_libraries(ringside-self-test PRIVATE ringside_options ${CMAKE_DL_LIBS})
set_target_properties(ringside-self-test PROPERTIES OUTPUT_NAME rs-self-test
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
ringside_install_program(ringside-self-test lib)
