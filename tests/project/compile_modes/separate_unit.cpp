#include "train.hpp"
#include "units.hpp"

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#error "this file must be compiled with RUNHOOK_SEPARATE_COMPILATION"
#endif

bool train_separately_compiled(const std::filesystem::path& directory, std::int64_t first_step,
                               std::int64_t last_step) {
  return runhook::test::train_and_verify(directory, first_step, last_step);
}
