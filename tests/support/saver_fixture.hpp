#pragma once

#include <filesystem>
#include <utility>

#include "support/assertions.hpp"
#include "support/training_fixture.hpp"

/// Saves and restores a single variable named "x".
class SaverFixture : public TrainingFixture {
 protected:
  template <class T>
  void save_value(T&& value) {
    rh::Variables variables;
    variables.track("x", std::forward<T>(value));
    rh::Saver(variables).save(file_path);
  }

  template <class T>
  void restore_value(T&& value, const rh::TrackOptions& track_options = {},
                     const rh::RestoreOptions& restore_options = {}) {
    rh::Variables variables;
    variables.track("x", std::forward<T>(value), track_options);
    rh::Saver(variables).restore(file_path, restore_options);
  }

  /// Its parent directory does not exist before the first save.
  fs::path file_path = root / "new" / "model.safetensors";
};
