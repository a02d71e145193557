# Built by run.sh in this directory.
foreach(name steps summaries checkpoints)
  runhook_add_program(benchmark_${name} EXCLUDE_FROM_ALL ${name}.cpp)
endforeach()
runhook_add_program(benchmark_steps_header_only EXCLUDE_FROM_ALL steps.cpp LIBRARY runhook::runhook)
runhook_add_program(benchmark_huge EXCLUDE_FROM_ALL huge.cpp)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  runhook_add_program(benchmark_ranks EXCLUDE_FROM_ALL ranks.cpp)
  target_link_libraries(benchmark_ranks PRIVATE MPI::MPI_CXX)
endif()
