// Trains one model with both compile modes in turn. Usage: compile_modes OUTPUT_DIRECTORY
//
// This file and header_only_unit.cpp both include every definition, so a missing `inline` is a link
// error. separate_unit.cpp uses the compiled library.

#include <fmt/format.h>

#include <runhook/runhook.hpp>

#include "units.hpp"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::filesystem::path output_directory = argv[1];
  std::filesystem::remove_all(output_directory);

  // Each call resumes from the checkpoint that the other mode wrote.
  std::int64_t first_step = 0;
  for (const auto train : {train_header_only, train_separately_compiled, train_header_only}) {
    const std::int64_t last_step = first_step + 25;
    if (!train(output_directory, first_step, last_step)) {
      fmt::print(stderr, "incorrect result for steps {} to {}\n", first_step, last_step);
      return 1;
    }
    first_step = last_step;
  }
  return runhook::list_checkpoints(output_directory).back().step == first_step ? 0 : 1;
}
