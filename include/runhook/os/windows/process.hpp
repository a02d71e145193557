#pragma once

#include <io.h>

#include <cstddef>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/os/process.hpp"
#include "runhook/os/process_streams.hpp"
#include "runhook/os/windows/api.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail::os {

/// Quotes each argument so that the program's C runtime splits the line back into the same list.
inline std::string build_command_line(const std::vector<std::string>& command) {
  std::string line;
  for (const std::string& argument : command) {
    line += line.empty() ? "\"" : " \"";
    std::size_t backslash_count = 0;
    for (const char character : argument) {
      if (character == '"') line.append(backslash_count + 1, '\\');
      backslash_count = character == '\\' ? backslash_count + 1 : 0;
      line += character;
    }
    line.append(backslash_count, '\\') += '"';
  }
  return line;
}

/// Windows runs these with cmd.exe, which interprets arguments as commands.
inline bool is_batch_file(std::string program) {
  program.resize(program.find_last_not_of(". ") + 1);
  for (char& c : program) c = static_cast<char>(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
  return program.ends_with(".bat") || program.ends_with(".cmd");
}

inline std::optional<int> run_with_startup_info(const std::vector<std::string>& command,
                                                Duration timeout,
                                                const std::filesystem::path& working_directory,
                                                win32::StartupInfo startup) {
  if (command.empty()) throw ConfigError("run_process requires a command that is not empty");
  if (os::is_batch_file(command[0]))
    throw ConfigError(quote_json(command[0]) +
                      " is a batch file, which needs a shell: name an .exe");

  constexpr win32::Dword create_suspended = 4, new_process_group = 0x200;
  std::wstring line = join_path({}, os::build_command_line(command)).native();
  win32::ProcessInfo child{};
  const std::error_code error = win32::get_error_if(
      win32::create_process(nullptr, line.data(), nullptr, nullptr, startup.flags != 0 ? 1 : 0,
                            create_suspended | new_process_group, nullptr,
                            working_directory.empty() ? nullptr : working_directory.c_str(),
                            &startup, &child) == 0);
  if (error) throw IoError("cannot run " + quote_json(command[0]), error);
  // A job object, so that the program's children are killed with it.
  const win32::Handle job = win32::create_job(nullptr, nullptr);
  win32::assign_to_job(job, child.process);
  win32::resume_thread(child.thread);
  const bool has_exited =
      win32::wait_for_object(child.process, win32::to_milliseconds(timeout)) == 0;
  if (!has_exited && win32::terminate_job(job, 1) == 0) win32::terminate_process(child.process, 1);
  win32::Dword status = 1;
  win32::get_exit_code(child.process, &status);
  for (const win32::Handle handle : {child.thread, child.process, job}) win32::close_handle(handle);
  return has_exited ? std::optional(static_cast<int>(status)) : std::nullopt;
}

RUNHOOK_INLINE ProcessResult capture_process(const std::vector<std::string>& command,
                                             Duration timeout, std::string_view input) {
  constexpr win32::Dword use_standard_handles = 0x100, inherit_flag = 1;
  const ProcessStreams streams(input);
  win32::StartupInfo startup{.flags = use_standard_handles};
  for (int i = 0; i < 3; ++i) {
    startup.streams[i] =
        reinterpret_cast<win32::Handle>(::_get_osfhandle(::_fileno(streams.get_file(i))));
    win32::set_handle_flags(startup.streams[i], inherit_flag, inherit_flag);
  }
  return streams.collect_result(run_with_startup_info(command, timeout, {}, startup));
}

}  // namespace detail::os

RUNHOOK_INLINE std::optional<int> run_process(const std::vector<std::string>& command,
                                              Duration timeout,
                                              const std::filesystem::path& working_directory) {
  return detail::os::run_with_startup_info(command, timeout, working_directory, {});
}

}  // namespace runhook::inline RUNHOOK_ABI
