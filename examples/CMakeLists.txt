foreach(name quickstart tutorial custom_hook estimator evaluator actor_critic)
  runhook_add_program(${name} ${name}.cpp)
endforeach()

# Each remaining example is built if its library is found. RUNHOOK_ALL_TESTS requires all of them.
set(find_mode QUIET)
if(RUNHOOK_ALL_TESTS)
  set(find_mode REQUIRED)
endif()

find_package(ZLIB ${find_mode})
if(ZLIB_FOUND)
  runhook_add_program(fashion_mnist
    fashion_mnist/main.cpp fashion_mnist/dataset.cpp fashion_mnist/mlp.cpp)
  target_link_libraries(fashion_mnist PRIVATE ZLIB::ZLIB)
  # Eigen's fast square root starts from an estimate that differs between CPUs.
  target_compile_definitions(fashion_mnist PRIVATE EIGEN_FAST_MATH=0)
endif()

function(runhook_add_adapter_example name)
  runhook_add_program(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
  if(NOT RUNHOOK_ALL_TESTS)
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI ${find_mode} COMPONENTS CXX)
if(MPI_FOUND)
  runhook_add_adapter_example(data_parallel MPI::MPI_CXX)
  runhook_add_adapter_example(model_parallel MPI::MPI_CXX)
endif()

# Ceres's package file is a fatal error, even with QUIET, if a dependency of its own is missing.
find_library(CERES_LIBRARY ceres)
find_library(GLOG_LIBRARY glog)
if((CERES_LIBRARY AND GLOG_LIBRARY) OR RUNHOOK_ALL_TESTS)
  add_library(ceres_libraries INTERFACE)
  target_link_libraries(ceres_libraries INTERFACE ${CERES_LIBRARY} ${GLOG_LIBRARY})
  runhook_add_adapter_example(ceres_fit ceres_libraries)
endif()

# Only these libraries are taken from the environment, which has a fmt and others of its own.
if(RUNHOOK_TOOLS)
  set(tool_headers ${PROJECT_BINARY_DIR}/tool_headers)
  file(MAKE_DIRECTORY ${tool_headers})
  foreach(name ATen c10 caffe2 torch armadillo armadillo_bits ensmallen.hpp ensmallen_bits)
    file(CREATE_LINK ${RUNHOOK_TOOLS}/include/${name} ${tool_headers}/${name} SYMBOLIC)
  endforeach()
  add_library(armadillo_libraries INTERFACE)
  target_include_directories(armadillo_libraries SYSTEM INTERFACE ${tool_headers})
  target_compile_definitions(armadillo_libraries INTERFACE
    ARMA_DONT_USE_WRAPPER ARMA_DONT_USE_BLAS ARMA_DONT_USE_LAPACK ARMA_DONT_USE_SUPERLU)
  runhook_add_adapter_example(ensmallen_fit armadillo_libraries)

  file(GLOB cuda_root ${RUNHOOK_TOOLS}/targets/*-linux)
  add_library(cuda_libraries INTERFACE)
  target_include_directories(cuda_libraries SYSTEM INTERFACE ${cuda_root}/include)
  target_link_libraries(cuda_libraries INTERFACE ${cuda_root}/lib/libcudart_static.a ${CMAKE_DL_LIBS})

  add_library(torch_libraries INTERFACE)
  target_include_directories(torch_libraries SYSTEM INTERFACE
    ${tool_headers} ${tool_headers}/torch/csrc/api/include)
  target_link_libraries(torch_libraries INTERFACE
    ${RUNHOOK_TOOLS}/lib/libtorch_cpu.so ${RUNHOOK_TOOLS}/lib/libc10.so
    ${RUNHOOK_TOOLS}/lib/libstdc++.so.6 -Wl,--allow-shlib-undefined)
  runhook_add_adapter_example(torch_mlp torch_libraries)
endif()
