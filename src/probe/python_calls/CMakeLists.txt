# The tracer of Python's functions: its callbacks, and the modules that start it.
add_library(ringside-python MODULE callbacks.cc)
target_link_libraries(ringside-python PRIVATE ringside_options ${CMAKE_DL_LIBS})
set_target_properties(ringside-python PROPERTIES CXX_VISIBILITY_PRESET hidden)
ringside_runs_in_job(ringside-python ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

foreach(module sitecustomize.py _ringside_tracer.py)
  configure_file(${PROJECT_SOURCE_DIR}/python/startup/${module} ${PROJECT_BINARY_DIR}/lib/ringside/python/${module} COPYONLY)
  install(FILES ${PROJECT_SOURCE_DIR}/python/startup/${module} DESTINATION lib/ringside/python)
endforeach()
