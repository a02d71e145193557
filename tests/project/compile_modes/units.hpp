#pragma once

#include <cstdint>
#include <filesystem>

// Each function resumes at `first_step` in `directory` and trains to `last_step`. It returns
// whether it ran exactly those steps and computed the expected weights. No runhook type is in a
// signature.

bool train_header_only(const std::filesystem::path& directory, std::int64_t first_step,
                       std::int64_t last_step);
bool train_separately_compiled(const std::filesystem::path& directory, std::int64_t first_step,
                               std::int64_t last_step);
