# What an installation has beside the programs and libraries, and the .deb and the tarball. pyproject.toml has the wheel.
include(CMakePackageConfigHelpers)
set(package_folder lib/cmake/ringside)
install(EXPORT ringside-user NAMESPACE ringside:: DESTINATION ${package_folder})
write_basic_package_version_file(ringside-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ringside-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/ringside-config-version.cmake
  DESTINATION ${package_folder})

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(OUTPUT ringside.1 COMMAND ringside manual > ringside.1 DEPENDS ringside VERBATIM)
  add_custom_target(ringside-manual ALL DEPENDS ringside.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ringside.1 DESTINATION share/man/man1)
endif()
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME ringside)
install(FILES completion.zsh DESTINATION share/zsh/vendor-completions RENAME _ringside)
install(FILES completion.fish DESTINATION share/fish/vendor_completions.d RENAME ringside.fish)

install(PROGRAMS slurm-task-prolog DESTINATION share/ringside)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE ../NOTICE DESTINATION share/doc/ringside)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/ringside PATTERN CMakeLists.txt EXCLUDE
  PATTERN __pycache__ EXCLUDE)

# A wheel leaves this component out, and has the prefix inside the module instead.
install(DIRECTORY ../python/ringside DESTINATION lib/python3/dist-packages COMPONENT python PATTERN __pycache__ EXCLUDE)

# `cmake --install DIR --component libraries` makes a prefix independent of the system's packages.
get_property(programs GLOBAL PROPERTY RINGSIDE_PROGRAMS)
install(CODE "set(programs \"${programs}\")
  set(bundled ${RINGSIDE_BUNDLED})
  set(CMAKE_OBJDUMP \"${CMAKE_OBJDUMP}\")
  include(\"${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake\")" COMPONENT libraries EXCLUDE_FROM_ALL)
set(RINGSIDE_LICENCES "" CACHE PATH "A folder with the licences of the libraries that are built in or bundled")
if(RINGSIDE_LICENCES)
  install(DIRECTORY ${RINGSIDE_LICENCES}/ DESTINATION share/doc/ringside/licences COMPONENT libraries EXCLUDE_FROM_ALL)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Ringside authors")
set(CPACK_PACKAGE_VENDOR "The Ringside authors")
set(CPACK_PACKAGE_DESCRIPTION "A flight recorder, profiler and topology explorer for jobs on NCCL, RCCL and MPI.")
set(CPACK_PACKAGE_FILE_NAME ringside-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/cpack.cmake)
set(CPACK_RINGSIDE_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_IGNORE_FILES /build/ /dist/ "/[.]git/")
include(CPack)
