#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/copy_queue.hpp"
#include "runhook/session/detail/step_state.hpp"
#include "runhook/session/session_run_context.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Gives hooks access to the parts of a `SessionEngine`. It is a template only so that the engine
/// can hold it by value without an include cycle.
template <class Engine>
class EngineContext final : public SessionRunContext {
 public:
  EngineContext(Engine& engine, StepState& state) : engine_(&engine), state_(&state) {}

  std::int64_t global_step() const override { return state_->global_step; }
  std::int64_t running_step() const override { return state_->table.get_step(); }
  std::optional<std::int64_t> restored_step() const override { return engine_->restored_step_; }
  int recoveries() const override { return engine_->statistics_.recovery_count; }
  bool is_job_resumed() const override { return engine_->is_job_resumed_; }
  Clock& clock() const override { return *state_->clock; }
  Duration elapsed() const override { return engine_->get_elapsed(); }
  std::optional<StopReason> stop_reason() const override {
    return engine_->stop_state_.get_reason();
  }

  bool take_interruption_notice() override {
    bool has_notice = engine_->stop_state_.take_interruption_request();
    for (const auto& take_notice : interruption_sources_) has_notice = take_notice() || has_notice;
    return has_notice;
  }
  void add_interruption_source(std::function<bool()> take_notice) override {
    interruption_sources_.push_back(std::move(take_notice));
  }

  void report(std::string_view name, double number) override {
    state_->table.report_hook_number(state_->table[name], number);
  }
  const SessionRunValues& values() const override { return engine_->values_; }

  const Variables& variables() const override { return engine_->variables_.get_user_variables(); }
  void track_means(std::string_view key) override {
    engine_->values_.get_means().add_window(engine_->scheduler_.get_current_hook(),
                                            std::string(key));
  }
  void reset_means() override {
    engine_->values_.get_means().reset_window(engine_->scheduler_.get_current_hook());
  }

  void report_metrics(std::string_view subdirectory, const Metrics& metrics) override {
    engine_->values_.report_metrics(subdirectory, metrics, state_->phase > Phase::running);
  }
  void postpone_evaluation(std::exception_ptr error) override {
    engine_->warn_of_error(engine_->postponed_.postpone_step(error));
  }
  bool is_evaluation_postponed() const override { return engine_->postponed_.is_postponed(); }

  void skip_until(const Due& due) override { engine_->scheduler_.skip_current_hook_until(due); }
  void wake_on(std::string_view name, WakeOn when) override {
    engine_->scheduler_.mark_current_hook_as_watcher();
    ValueTable::watch_value(state_->table[name],
                            when == WakeOn::non_finite ? double_exponent_mask : 0);
    if (when == WakeOn::score) engine_->values_.get_scores().watch_score(name);
  }

  bool has_summaries() const override { return engine_->summaries_.is_available(); }
  int status_width() const override { return engine_->logger_.get_status_width(); }
  void set_status(std::string_view line) override { engine_->logger_.set_status(line); }

  bool has_saver() const override { return engine_->has_saver(); }
  void request_checkpoint() override { engine_->request_checkpoint(); }
  bool checkpoint_requested() const override { return engine_->is_checkpoint_requested_; }
  std::optional<std::int64_t> saved_step() const override {
    return engine_->checkpoints_.get_saved_step();
  }
  Duration longest_save() const override { return engine_->get_longest_save(); }
  const std::filesystem::path& checkpoint_dir() const override {
    return engine_->checkpoints_.get_directory();
  }
  const std::filesystem::path& summary_dir() const override {
    return engine_->summaries_.get_directory();
  }
  const Storage& storage() const override { return engine_->storage_; }
  std::optional<std::int64_t> resume_from() const override {
    return engine_->checkpoints_.get_resume_request().step;
  }
  void fail_without_checkpoint(std::exception_ptr error) override {
    engine_->checkpoints_.fail_without_checkpoint(error);
  }
  CheckpointStore& checkpoint_store() override { return engine_->checkpoints_.get_store(); }
  void set_metadata(std::string_view key, std::string_view text) override {
    engine_->statistics_.set_hook_text(key, text);
  }
  std::string_view get_metadata(std::string_view key) const override {
    return engine_->statistics_.get_hook_text(key);
  }
  void declare_option(std::string_view name, std::string_view value) override {
    engine_->configuration_.declare_option(name, value);
  }
  Retention& retention() override { return engine_->checkpoints_.get_retention(); }
  std::optional<std::filesystem::path> save_checkpoint() override {
    return engine_->start_save(std::nullopt) ? engine_->finish_save() : std::nullopt;
  }
  void start_checkpoint(const AsyncSaveOptions& options) override { engine_->start_save(options); }
  std::optional<std::int64_t> pending_step() const override {
    return engine_->checkpoints_.get_pipeline().get_pending_step();
  }
  std::optional<std::filesystem::path> finish_checkpoint() override {
    return engine_->finish_save();
  }
  void finish_copies() override { engine_->checkpoints_.get_pipeline().wait_for_copies(false); }
  Duration estimate_background_time() const override {
    return engine_->checkpoints_.get_pipeline().estimate_copy_backlog() +
           (pending_step() ? longest_save() : Duration());
  }

  bool is_chief() const override { return engine_->is_chief_; }
  void sum_over_ranks(std::span<double> numbers) override { engine_->ranks_.reduce_sum(numbers); }
  bool is_true_on_any_rank(bool flag, std::string_view failure_message) override {
    const auto* entry = engine_->scheduler_.get_current_entry();
    if (entry != nullptr && entry->is_chief_only) return flag;
    return engine_->ranks_.synchronize_ranks({.value = flag}, failure_message).value != 0;
  }
  void time_calls(std::function<void(const TimedCall&)> observer) override {
    engine_->scheduler_.add_observer(std::move(observer));
  }

 private:
  void record_stop_request(StopReason reason, bool is_durable) override {
    engine_->record_stop_request(reason, is_durable);
  }

  SummarySink& get_summary_sink(std::string_view subdirectory) override {
    // The first writer needs its flushes to be scheduled.
    if (!engine_->summaries_.has_open_writer()) state_->leave_fast_path();
    return engine_->summaries_.get_sink(subdirectory);
  }

  void write_log(LogLevel level, std::string_view text) override {
    engine_->logger_.write_message(level, text);
  }

  Engine* engine_;
  StepState* state_;
  std::vector<std::function<bool()>> interruption_sources_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
