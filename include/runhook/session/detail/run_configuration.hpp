#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/io/directory_lock.hpp"
#include "runhook/summary/summary_sink.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The hyperparameters and the options that hooks declare. Checkpoints hold them, so that a resume
/// can say what has changed.
class RunConfiguration {
 public:
  /// Throws `ConfigError` for text that is not UTF-8.
  RunConfiguration(HParams hparams, bool allows_changes);

  const HParams& get_hparams() const { return hparams_; }
  void declare_option(std::string_view name, std::string_view value);
  void save_settings(Metadata& metadata) const;

  /// Warns of the differences from a checkpoint, or throws `ConfigError` if they are not allowed.
  void compare_settings(const Metadata& metadata, WarningCallback warn);
  bool has_unwritten_changes() const { return !change_rows_.empty(); }
  /// Writes the differences as text, once.
  void write_changes(SummarySink& sink, std::int64_t step);

 private:
  void add_setting(std::string_view prefix, std::string_view name, std::string_view value);

  HParams hparams_;
  bool allows_changes_;
  Metadata settings_;
  std::string change_rows_;
};

/// Text that Markdown shows literally, also in a table.
std::string escape_markdown(std::string_view text);
/// Text has no quotes. A `precision` of 0 is exact.
std::string format_hparam(const HParam& hparam, int precision = 0);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/run_configuration-inl.hpp"
#endif
