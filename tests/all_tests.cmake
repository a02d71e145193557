# The tests that need more than a compiler.
if(NOT RUNHOOK_TOOLS)
  message(FATAL_ERROR "RUNHOOK_ALL_TESTS requires RUNHOOK_TOOLS. tests/run.sh --all sets both")
endif()
set_target_properties(driver PROPERTIES EXCLUDE_FROM_ALL OFF)

find_package(MPI REQUIRED COMPONENTS CXX)
runhook_add_program(mpi_driver adapters/mpi_driver.cpp)
target_link_libraries(mpi_driver PRIVATE MPI::MPI_CXX)
runhook_add_test_program(ceres_tests adapters/ceres_test.cpp LABEL adapters)
target_link_libraries(ceres_tests PRIVATE ceres_libraries)
runhook_add_test_program(torch_tests adapters/torch_test.cpp LABEL adapters)
target_link_libraries(torch_tests PRIVATE torch_libraries)
runhook_add_test_program(cuda_tests adapters/cuda_test.cpp LABEL adapters)
target_link_libraries(cuda_tests PRIVATE cuda_libraries)
runhook_add_test_program(armadillo_tests adapters/armadillo_test.cpp adapters/mdspan_test.cpp
  LABEL adapters)
target_link_libraries(armadillo_tests PRIVATE armadillo_libraries)
set_target_properties(armadillo_tests PROPERTIES UNITY_BUILD ON)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  runhook_add_test_program(reflection_tests adapters/reflection_test.cpp LABEL adapters)
  set_target_properties(reflection_tests PROPERTIES CXX_STANDARD 26)
  target_compile_options(reflection_tests PRIVATE -freflection)
endif()

# These programs compute little, and compile in half the time without optimisation.
foreach(target mpi_driver ceres_fit torch_mlp quickstart estimator evaluator custom_hook
    runhook_cli actor_critic ensmallen_fit model_parallel tutorial)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

file(GLOB python_tests CONFIGURE_DEPENDS */test_*.py)
foreach(file IN LISTS python_tests)
  cmake_path(GET file STEM name)
  add_test(NAME Python.${name} COMMAND ${RUNHOOK_TOOLS}/bin/python -B -m pytest -q -p no:cacheprovider ${file})
  # COST starts these long tests first, so that no core is idle at the end.
  set_tests_properties(Python.${name} PROPERTIES COST 100 LABELS python
    ENVIRONMENT "RUNHOOK_BUILD=${PROJECT_BINARY_DIR};CXX=${CMAKE_CXX_COMPILER};OMP_NUM_THREADS=1")
endforeach()
