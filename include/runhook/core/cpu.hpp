#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runhook/core/config.hpp"

// Kernels are selected at run time, never by compiler flags, so a function has the same meaning in
// every translation unit and users need no -march.

namespace runhook::inline RUNHOOK_ABI::detail {

template <class T, std::size_t ByteCount>
struct SimdVectorType {
  using type [[gnu::vector_size(ByteCount)]] = T;
};

/// `ByteCount` bytes of `T` in a vector register. Every target has 16 bytes (SSE2 or NEON).
template <class T, std::size_t ByteCount>
using SimdVector = typename SimdVectorType<T, ByteCount>::type;

/// Always inline, because GCC removes calls of a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_bytes(const char* first, std::int64_t count) {
  for (std::int64_t offset = 0; offset < count; offset += 64) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + count - 1);
}

#if defined(__aarch64__) && defined(__linux__)
// Bound by symbol, to keep <sys/auxv.h> and its macros out of users' code.
unsigned long get_auxiliary_value(unsigned long type) noexcept asm("getauxval");
#endif

inline bool has_crc_instructions() {
#if defined(__x86_64__)
  static const bool is_supported = (__builtin_cpu_init(), __builtin_cpu_supports("sse4.2") != 0);
#elif defined(__aarch64__) && defined(__linux__)
  constexpr unsigned long at_hwcap = 16, hwcap_crc32 = 1 << 7;
  static const bool is_supported = (get_auxiliary_value(at_hwcap) & hwcap_crc32) != 0;
#elif defined(__aarch64__) && defined(__APPLE__)
  constexpr bool is_supported = true;
#else
  constexpr bool is_supported = false;
#endif
  return is_supported;
}

// GCC on Windows does not align the stack for 32-byte vectors.
#if defined(__x86_64__) && !defined(_WIN32)
template <class Kernel, class... Args>
[[gnu::target("avx2")]] auto run_avx2_kernel(Args... args) {
  return Kernel::template run<32>(args...);
}

/// Calls `Kernel::run<ByteCount>`, which must be always inline, with this CPU's widest vectors.
template <class Kernel, class... Args>
auto run_kernel(Args... args) {
  static const bool has_avx2 = (__builtin_cpu_init(), __builtin_cpu_supports("avx2") != 0);
  return has_avx2 ? run_avx2_kernel<Kernel>(args...) : Kernel::template run<16>(args...);
}
#else
template <class Kernel, class... Args>
auto run_kernel(Args... args) {
  return Kernel::template run<16>(args...);
}
#endif

/// Like `memcpy`, but bypasses the cache, which takes a third less time for data that is not read
/// soon. `destination` is aligned to 16 bytes.
inline void copy_without_caching(char* destination, const char* source, std::size_t size) {
  std::size_t offset = 0;
#if defined(__x86_64__)
  using Lanes = SimdVector<char, 16>;
#pragma GCC unroll 4
  for (; offset < size / 64 * 64; offset += sizeof(Lanes)) {
    Lanes lanes;
    std::memcpy(&lanes, source + offset, sizeof(lanes));
    asm volatile("movntdq{ %1, %0| %0, %1}"
                 : "=m"(*reinterpret_cast<Lanes*>(destination + offset))
                 : "x"(lanes));
  }
  asm volatile("sfence" : : : "memory");
#endif
  std::memcpy(destination + offset, source + offset, size - offset);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
