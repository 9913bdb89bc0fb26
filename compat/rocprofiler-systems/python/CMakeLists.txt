install(PROGRAMS rocprof-sys-python DESTINATION ${RINGSIDE_COMPAT_PREFIX}/bin)
install(DIRECTORY rocprofsys DESTINATION ${RINGSIDE_COMPAT_PREFIX}/lib/python PATTERN __pycache__ EXCLUDE)
