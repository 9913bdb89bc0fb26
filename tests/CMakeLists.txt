find_package(GTest REQUIRED)

add_library(ringside-simulator STATIC
  simulator/mpi_scenario.cc simulator/mpi_simulation.cc simulator/nccl_simulation.cc
  simulator/scenario.cc simulator/simulation.cc simulator/training.cc simulator/training_recorder.cc)
target_include_directories(ringside-simulator PUBLIC .)
target_link_libraries(ringside-simulator PUBLIC ringside_agent ringside_probe)
ringside_compile_by_folder(ringside-simulator)
add_executable(ringside-simulate simulator/main.cc)
target_link_libraries(ringside-simulate PRIVATE ringside-simulator)

add_executable(ringside-unit-tests
  unit/endings_test.cc unit/format_test.cc unit/long_jobs_test.cc unit/many_stacks_test.cc unit/profile_test.cc
  unit/random_machine.cc unit/fuzz_buffers_test.cc unit/fuzz_files_test.cc unit/fuzz_recordings_test.cc unit/mutation.cc
  unit/fuzz_imports_test.cc unit/prediction_test.cc unit/shortcuts_test.cc unit/simulated_jobs_test.cc unit/slow_differences_test.cc
  unit/slow_jobs_test.cc unit/topology_test.cc)
target_link_libraries(ringside-unit-tests PRIVATE ringside_cli ringside-simulator GTest::gtest_main)
target_compile_definitions(ringside-unit-tests PRIVATE RINGSIDE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
ringside_compile_by_folder(ringside-unit-tests)
add_test(NAME unit COMMAND ringside-unit-tests --gtest_brief=1)

# The rules on the model alone, which is quick to build after changing one.
add_executable(ringside-rule-tests unit/made_up_library_test.cc unit/message_tags_test.cc)
target_link_libraries(ringside-rule-tests PRIVATE ringside_analysis GTest::gtest_main)
add_test(NAME rules COMMAND ringside-rule-tests --gtest_brief=1)

# What the system tests run in place of a job, of the vendors' libraries and of a user's own plugin.
add_executable(standin-job standins/native_job.cc)
target_compile_options(standin-job PRIVATE -g -O1)
target_link_libraries(standin-job PRIVATE ringside_options ${CMAKE_DL_LIBS})

function(add_standin_library name source)
  add_library(${name} MODULE standins/${source})
  target_compile_definitions(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE ringside_options)
endfunction()
add_standin_library(standin-nccl library.cc IS_RCCL=0)
add_standin_library(standin-rccl library.cc IS_RCCL=1)
add_standin_library(standin-skewed-clock skewed_clock.cc)
target_link_libraries(standin-skewed-clock PRIVATE ${CMAKE_DL_LIBS})
add_standin_library(standin-nvml nvml.cc)
set_target_properties(standin-nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/standin-nvml)
add_standin_library(standin-yama yama.cc)
add_standin_library(standin-future-torch future_torch.cc)
foreach(version 1 4 5 6 8)
  add_standin_library(nccl-profiler-other${version} other_plugin.cc VERSION=${version} SYMBOL=ncclProfiler_v${version})
endforeach()

# For the sanitizers' presets. So that they are soon built, the driver takes only the files that drain a ring, and
# the linker drops what those have for opening one.
set(ring_reader agent/rings/links.cc agent/rings/reused_slots.cc agent/rings/ring_reader.cc base/types/digest.cc
  base/types/timing.cc inspect/symbols/sources.cc storage/window.cc)
list(TRANSFORM ring_reader PREPEND ${RINGSIDE_SOURCES}/)
add_library(ring-reader OBJECT EXCLUDE_FROM_ALL ${ring_reader})
target_compile_options(ring-reader PRIVATE -ffunction-sections)
target_link_libraries(ring-reader PUBLIC ringside_proxy_line ringside::elfutils)
set_target_properties(ring-reader PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS OFF)
add_executable(plugin-driver EXCLUDE_FROM_ALL standins/plugin_driver.cc)
target_include_directories(plugin-driver PRIVATE .)
target_link_libraries(plugin-driver PRIVATE ring-reader ${CMAKE_DL_LIBS})
target_link_options(plugin-driver PRIVATE LINKER:--gc-sections,--export-dynamic-symbol=ncclProfiler_v4)
add_dependencies(plugin-driver ringside-nccl standin-rccl)
if(RINGSIDE_SANITIZER_TESTS)
  foreach(mode replay disorder)
    add_test(NAME plugin-${mode} COMMAND plugin-driver ${mode} $<TARGET_FILE:ringside-nccl> $<TARGET_FILE:standin-rccl>)
  endforeach()
  add_test(NAME fuzz COMMAND ringside-unit-tests --gtest_filter=Fuzz*)
endif()

# For the tracer of functions, which must cope with optimised code.
add_executable(standin-traced-job standins/traced_job.cc)
add_library(standin-traced MODULE standins/traced_library.cc)
foreach(target standin-traced-job standin-traced)
  target_compile_options(${target} PRIVATE -g -O2)
  target_link_libraries(${target} PRIVATE ringside_options ${CMAKE_DL_LIBS})
endforeach()

# Jobs for the hooks.
add_library(standin-api SHARED standins/nccl_api.cc)
target_compile_definitions(standin-api PRIVATE IS_CLIENT=0)
target_link_libraries(standin-api PRIVATE ringside_options)
add_standin_library(standin-api-client nccl_api.cc IS_CLIENT=1)
target_link_libraries(standin-api-client PRIVATE standin-api)
add_executable(standin-coroutine standins/coroutine.cc)
target_link_libraries(standin-coroutine PRIVATE standin-api ringside_options ${CMAKE_DL_LIBS})
target_link_options(standin-coroutine PRIVATE LINKER:-z,now)
add_standin_library(standin-mpi-standard foreign_mpi.cc IS_STANDARD=1)
set_target_properties(standin-mpi-standard PROPERTIES OUTPUT_NAME mpi_abi-standin)
add_standin_library(standin-mpi-trampoline foreign_mpi.cc IS_STANDARD=0)
foreach(family IN LISTS RINGSIDE_MPI_FAMILIES)
  add_executable(standin-${family}-job standins/mpi_job.cc)
  add_executable(standin-${family}-objects standins/mpi_objects_job.cc standins/mpi_polling_jobs.cc)
  foreach(program standin-${family}-job standin-${family}-objects)
    target_compile_definitions(${program} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    target_link_libraries(${program} PRIVATE ringside_options PkgConfig::${family})
  endforeach()
endforeach()

# A GPU whose streams are threads, with a library of collectives on it: as NVIDIA's and as AMD's.
foreach(vendor cuda hip)
  add_library(standin-${vendor}-gpu SHARED standins/gpu_runtime.cc)
  add_library(standin-${vendor}-collectives SHARED standins/gpu_collectives.cc)
  target_link_libraries(standin-${vendor}-collectives PRIVATE standin-${vendor}-gpu)
  foreach(library standin-${vendor}-gpu standin-${vendor}-collectives)
    target_compile_definitions(${library} PRIVATE IS_HIP=$<STREQUAL:${vendor},hip>)
    target_compile_options(${library} PRIVATE -O0)
    target_link_libraries(${library} PRIVATE ringside_options)
    set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/standin-gpu)
  endforeach()
endforeach()
set_target_properties(standin-cuda-gpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(standin-cuda-collectives PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
set_target_properties(standin-hip-gpu PROPERTIES OUTPUT_NAME amdhip64 EXPORT_COMPILE_COMMANDS OFF)
set_target_properties(standin-hip-collectives PROPERTIES OUTPUT_NAME rccl SOVERSION 1 EXPORT_COMPILE_COMMANDS OFF)

add_library(standin-cuda SHARED standins/cuda_driver.cc)
add_library(standin-cupti SHARED standins/cupti.cc standins/cupti_profiler.cc)
add_library(standin-cupti-client SHARED standins/cupti_client.cc)
foreach(name cuda cupti cupti-client)
  target_link_libraries(standin-${name} PRIVATE ringside_options ${CMAKE_DL_LIBS})
  set_target_properties(standin-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/standin-cuda)
endforeach()
target_link_libraries(standin-cupti-client PRIVATE standin-cupti)
set_target_properties(standin-cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(standin-cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13)

# AMD's libraries, in one folder per version. The tests put a ROCm together from them.
function(add_standin_rocm_library name source folder file)
  add_library(standin-${name} SHARED standins/${source})
  target_compile_definitions(standin-${name} PRIVATE ${ARGN})
  target_link_libraries(standin-${name} PRIVATE ringside_options ${CMAKE_DL_LIBS})
  string(REGEX MATCH "^lib(.*)(\\.so.*)$" whole ${file})
  set_target_properties(standin-${name} PROPERTIES OUTPUT_NAME ${CMAKE_MATCH_1} SUFFIX ${CMAKE_MATCH_2}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/standin-rocm/${folder})
endfunction()
foreach(family 24 25 26)
  add_standin_rocm_library(amd-smi-${family} amd_smi.cc smi-${family} libamd_smi.so.${family} FAMILY=${family})
endforeach()
foreach(family 0 1)
  add_standin_rocm_library(rocprofiler-${family} rocprofiler_sdk.cc sdk-${family} librocprofiler-sdk.so.${family}
    FAMILY=${family})
endforeach()
add_standin_rocm_library(rocprofiler-register rocprofiler_register.cc register librocprofiler-register.so.0)
add_standin_rocm_library(rocm-runtimes rocm_runtimes.cc runtimes libruntimes.so)
target_link_libraries(standin-rocm-runtimes PRIVATE standin-rocprofiler-register)
add_standin_rocm_library(roctracer roctracer.cc roctracer libroctracer64.so.4)
add_standin_rocm_library(rocm-torch rocm_torch.cc torch libtorch_cpu.so)
target_link_libraries(standin-roctracer PRIVATE standin-rocm-runtimes)
target_link_libraries(standin-rocm-torch PRIVATE standin-rocprofiler-1 standin-rocm-runtimes)
target_link_options(standin-rocm-torch PRIVATE LINKER:--no-as-needed)
add_executable(standin-rocm-job standins/rocm_job.cc)
target_link_libraries(standin-rocm-job PRIVATE standin-rocm-runtimes)

# Jobs for the system profiler.
add_executable(standin-container standins/container.cc)
add_executable(standin-forking-job standins/forking_job.cc)
add_executable(standin-sampled-job standins/sampled_job.cc)
foreach(name first second)
  add_standin_library(standin-${name} late_library.cc HIDDEN_FUNCTION=hidden_in_${name})
  target_link_options(standin-${name} PRIVATE LINKER:--build-id)
endforeach()
foreach(name container forking-job sampled-job first second)
  target_include_directories(standin-${name} PRIVATE .)
  target_compile_options(standin-${name} PRIVATE -g -O2 -fomit-frame-pointer)
  target_link_libraries(standin-${name} PRIVATE ringside_options ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(standin-forking-job PRIVATE ringside::user)

# Jobs for the runtimes. The tests compile the one for OpenMP, with two compilers.
add_library(standin-threads SHARED standins/threads_job.cc)
target_compile_options(standin-threads PRIVATE -g -O2)
target_link_libraries(standin-threads PRIVATE ringside_options ringside::user)
add_executable(standin-threads-job $<TARGET_OBJECTS:standin-threads>)
target_link_libraries(standin-threads-job PRIVATE ringside_options ringside::user)
find_path(KOKKOS_INCLUDE_DIR Kokkos_Core.hpp PATH_SUFFIXES trilinos)
find_library(KOKKOS_LIBRARY NAMES kokkoscore trilinos_kokkoscore)
if(KOKKOS_INCLUDE_DIR AND KOKKOS_LIBRARY)
  add_executable(standin-kokkos-job standins/kokkos_job.cc)
  target_include_directories(standin-kokkos-job SYSTEM PRIVATE ${KOKKOS_INCLUDE_DIR})
  target_compile_options(standin-kokkos-job PRIVATE -O0)
  target_link_libraries(standin-kokkos-job PRIVATE ${KOKKOS_LIBRARY} ${CMAKE_DL_LIBS})
  set_target_properties(standin-kokkos-job PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

# The legacy ROCTx library gives its symbols a version, and the SDK's does not.
file(CONFIGURE OUTPUT roctx64.map CONTENT "ROCTX_4.1 { global: roctx*; };")
foreach(name roctx64 rocprofiler-sdk-roctx)
  add_library(standin-${name} SHARED standins/roctx.cc)
  target_compile_definitions(standin-${name} PRIVATE IS_LIBRARY=1)
  target_link_libraries(standin-${name} PRIVATE ringside_options)
  add_standin_library(standin-uses-${name} roctx.cc IS_LIBRARY=0)
  target_link_libraries(standin-uses-${name} PRIVATE standin-${name})
endforeach()
set_target_properties(standin-roctx64 PROPERTIES OUTPUT_NAME roctx64 SOVERSION 4
  LINK_OPTIONS LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/roctx64.map)
set_target_properties(standin-rocprofiler-sdk-roctx PROPERTIES OUTPUT_NAME rocprofiler-sdk-roctx SOVERSION 1)

set(RINGSIDE_TEST_PYTHON "${PROJECT_SOURCE_DIR}/build/venv/bin/python" CACHE FILEPATH
  "A Python with the packages of tests/requirements.txt")
# The tests mostly wait, so several run at once. MPI's ranks spin, and would starve the others.
set(pytest ${RINGSIDE_TEST_PYTHON} -B -m pytest -ra -p no:cacheprovider)
set(with_clock tests/system/test_slow.py tests/system/test_stream_times.py tests/system/test_torch_stragglers.py
  tests/system/test_mpi_yielding.py)
set(with_mpi tests/system/test_hosts.py tests/system/test_mpi.py tests/system/test_mpi_objects.py
  tests/system/test_traffic.py)
set(others ${with_clock} ${with_mpi})
list(TRANSFORM others PREPEND --ignore=)
add_test(NAME system COMMAND ${pytest} -n 4 --dist worksteal ${others} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME mpi COMMAND ${pytest} -n 3 --dist worksteal ${with_mpi} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
# These measure who is late and by how much, or CPU time, and so cannot share the cores.
add_test(NAME slow COMMAND ${pytest} ${with_clock} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(system mpi slow PROPERTIES ENVIRONMENT "BUILD_DIRECTORY=${PROJECT_BINARY_DIR}" TIMEOUT 1500)
