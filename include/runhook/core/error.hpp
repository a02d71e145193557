#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The base of every exception that runhook throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The library was called or configured incorrectly. A retry does not help.
class ConfigError : public Error {
 public:
  using Error::Error;
};

/// A system operation failed. The stored bytes may still be valid, and a retry may succeed.
class IoError : public Error {
 public:
  /// Appends the description of `code`, if it is set, to `message`.
  explicit IoError(const std::string& message, std::error_code code = {});

  /// The system's error, or an empty code if there was none.
  std::error_code code() const { return code_; }

 private:
  std::error_code code_;
};

/// A checkpoint cannot be used: it is incompatible with the model, too new, or damaged.
class CheckpointError : public Error {
 public:
  using Error::Error;
};

/// A checkpoint's bytes were read, and failed a length, syntax or checksum test.
class DamagedCheckpointError : public CheckpointError {
 public:
  using CheckpointError::CheckpointError;
};

/// A later job has claimed the object store that this one mirrors to.
class TakeoverError : public Error {
 public:
  using Error::Error;
};

/// A guarded value or a variable being saved is NaN or infinite.
class NonFiniteError : public Error {
 public:
  using Error::Error;
};

/// Throw this from the functor, `before_run` or `after_run` to roll back to the newest checkpoint.
class AbortedError : public Error {
 public:
  using Error::Error;
  /// With a default message.
  AbortedError() : Error("the step was aborted") {}
};

/// Throw this from the functor, before it changes the model, to end training successfully.
class EndOfInput : public Error {
 public:
  using Error::Error;
  /// With a default message.
  EndOfInput() : Error("the input has ended") {}
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/core/error-inl.hpp"
#endif
