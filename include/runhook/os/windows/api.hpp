#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <system_error>

#include "runhook/core/config.hpp"

// The Win32 functions that runhook calls. They are bound by symbol under other names, so that
// <windows.h> and its macros stay out of users' code, and a user who includes it gets no conflict.

#if !defined(_WIN64)
#error "On Windows, runhook needs a 64-bit target"
#endif

namespace runhook::inline RUNHOOK_ABI::detail::win32 {

using Handle = void*;
using Dword = std::uint32_t;

struct Overlapped {
  std::uintptr_t internal[2]{};
  std::uint64_t offset = 0;
  Handle event = nullptr;
};

struct FindData {
  Dword attributes;
  Dword times_and_sizes[10];
  wchar_t name[260];
  wchar_t short_name[14];
};

struct ConsoleInfo {
  std::int16_t size_cursor_and_attributes[5];
  std::int16_t left, top, right, bottom;
  std::int16_t maximum_size[2];
};

struct StartupInfo {
  Dword size = sizeof(StartupInfo);
  std::uintptr_t names[3]{};
  Dword window_fields[7]{};
  Dword flags = 0;
  std::uintptr_t other_fields[2]{};
  Handle streams[3]{};
};

struct ProcessInfo {
  Handle process, thread;
  Dword process_id, thread_id;
};

Dword get_last_error() asm("GetLastError");
int set_handle_flags(Handle, Dword mask, Dword flags) asm("SetHandleInformation");
int close_handle(Handle) asm("CloseHandle");
Handle create_file(const wchar_t*, Dword access, Dword share, void*, Dword disposition, Dword flags,
                   Handle) asm("CreateFileW");
int read_file(Handle, void*, Dword, Dword*, Overlapped*) asm("ReadFile");
int write_file(Handle, const void*, Dword, Dword*, Overlapped*) asm("WriteFile");
int get_file_size(Handle, std::uint64_t*) asm("GetFileSizeEx");
int set_file_information(Handle, int kind, void*, Dword) asm("SetFileInformationByHandle");
int flush_file(Handle) asm("FlushFileBuffers");
int lock_file(Handle, Dword flags, Dword, Dword low, Dword high, Overlapped*) asm("LockFileEx");
int unlock_file(Handle, Dword, Dword low, Dword high, Overlapped*) asm("UnlockFileEx");
int move_file(const wchar_t*, const wchar_t*, Dword flags) asm("MoveFileExW");
int delete_file(const wchar_t*) asm("DeleteFileW");
int create_directory(const wchar_t*, void*) asm("CreateDirectoryW");
Dword get_file_attributes(const wchar_t*) asm("GetFileAttributesW");
Handle find_first_file(const wchar_t*, FindData*) asm("FindFirstFileW");
int find_next_file(Handle, FindData*) asm("FindNextFileW");
int close_search(Handle) asm("FindClose");
int convert_to_multibyte(unsigned code_page, Dword, const wchar_t*, int, char*, int, const char*,
                         int*) asm("WideCharToMultiByte");
std::uint64_t get_tick_count() asm("GetTickCount64");
void sleep_for(Dword milliseconds) asm("Sleep");
Handle get_standard_handle(Dword) asm("GetStdHandle");
int get_console_mode(Handle, Dword*) asm("GetConsoleMode");
int set_console_mode(Handle, Dword) asm("SetConsoleMode");
int get_console_info(Handle, ConsoleInfo*) asm("GetConsoleScreenBufferInfo");
int get_computer_name(char*, Dword*) asm("GetComputerNameA");
Dword get_process_id() asm("GetCurrentProcessId");
int create_process(const wchar_t*, wchar_t*, void*, void*, int inherit, Dword flags, void*,
                   const wchar_t*, StartupInfo*, ProcessInfo*) asm("CreateProcessW");
Handle create_job(void*, const wchar_t*) asm("CreateJobObjectW");
int assign_to_job(Handle job, Handle process) asm("AssignProcessToJobObject");
int terminate_job(Handle, unsigned) asm("TerminateJobObject");
int terminate_process(Handle, unsigned) asm("TerminateProcess");
Dword resume_thread(Handle) asm("ResumeThread");
Dword wait_for_object(Handle, Dword milliseconds) asm("WaitForSingleObject");
int get_exit_code(Handle, Dword*) asm("GetExitCodeProcess");

inline bool is_invalid_handle(Handle handle) {
  return reinterpret_cast<std::intptr_t>(handle) == -1;
}

inline Dword to_milliseconds(std::chrono::nanoseconds duration) {
  return static_cast<Dword>(std::clamp<std::int64_t>(
      std::chrono::ceil<std::chrono::milliseconds>(duration).count(), 0, 0xFFFF'FFFE));
}

/// Maps the codes that the library acts on to their POSIX equivalents.
inline std::error_code get_error_if(bool has_failed) {
  if (!has_failed) return {};
  constexpr Dword file_not_found = 2, path_not_found = 3, access_denied = 5, lock_violation = 33,
                  disk_full = 112, invalid_directory = 267;
  switch (const Dword code = get_last_error()) {
    case file_not_found:
    case path_not_found: return std::make_error_code(std::errc::no_such_file_or_directory);
    case access_denied: return std::make_error_code(std::errc::permission_denied);
    case lock_violation: return std::make_error_code(std::errc::operation_would_block);
    case disk_full: return std::make_error_code(std::errc::no_space_on_device);
    case invalid_directory: return std::make_error_code(std::errc::not_a_directory);
    default: return {static_cast<int>(code), std::system_category()};
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail::win32
