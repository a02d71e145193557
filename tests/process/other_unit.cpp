#include <runhook/runhook.hpp>
#include <span>

#if defined(_WIN32)
#if defined(ERROR) || defined(DeleteFile)
#error "runhook must not include <windows.h>"
#endif
#include <windows.h>
#endif

bool call_all_finite_in_other_unit(std::span<const float> values) {
  return runhook::all_finite(values);
}
