#pragma once

#include <optional>
#include <string>

#include "runhook/checkpoint/restore_plan.hpp"
#include "runhook/checkpoint/warm_start.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE std::string to_string(const WarmStartReport& report) {
  using namespace detail;
  std::string text =
      format_message("warm start from {}\n  loaded: {}\n  missing: {}\n  unused: {}",
                     format_path(report.file), format_name_list(report.loaded),
                     format_name_list(report.missing), format_name_list(report.unused));
  for (const std::string& warning : report.warnings) text.append("\n  ").append(warning);
  return text;
}

RUNHOOK_INLINE WarmStartReport warm_start(const Variables& variables, const WarmStart& options,
                                          const Storage& storage) {
  using namespace detail;
  TensorSource source(options.from, storage, options.rename);
  ItemTree::finalize_initial_sizes(variables, true);
  RestorePlan plan(source, ItemTree::list_items(variables),
                   {RestoreKind::warm_start, options.convert ? Conversion::any : Conversion::exact,
                    options.prefix, std::nullopt, storage.thread_count});
  WarmStartReport report{
      source.get_path(), plan.list_matched_names(), {}, plan.list_unused_names()};
  for (const TrackedItem& item : plan.get_missing_items()) report.missing.push_back(item.name);
  plan.throw_if_incompatible("\nExclude such a variable with .prefix or .rename.");
  if (report.loaded.empty())
    throw CheckpointError(format_message("nothing matches in the {}", to_string(report)));
  plan.verify_then_load();
  ItemTree::call_restore_callbacks(variables);
  report.warnings = plan.get_warnings();
  return report;
}

}  // namespace runhook::inline RUNHOOK_ABI
