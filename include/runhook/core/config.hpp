#pragma once

// A missing include is the only error that stops the compiler before it reports many more.
// clang-format off
#if defined(__clang__) ? __clang_major__ < 22 : !defined(__GNUC__) || __GNUC__ < 16
#include "runhook requires GCC 16 or Clang 22, or later"
#elif __cplusplus < 202302L
#include "runhook requires C++23, so compile with -std=c++23"
#endif
// clang-format on

// By default each `x.hpp` includes its definitions from `x-inl.hpp`. With
// RUNHOOK_SEPARATE_COMPILATION they are compiled once, by the file that includes
// <runhook/impl/src.hpp>.
//
// RUNHOOK_INLINE marks those definitions, and also the declarations of virtual functions: a class
// with one that is not declared inline would be compiled even by a file that never uses it.
//
// Each mode has its own inline namespace, so one program can contain both without violating the
// one-definition rule. Passing a runhook type between the modes is a link error.
#if defined(RUNHOOK_SEPARATE_COMPILATION)
#define RUNHOOK_ABI compiled
#define RUNHOOK_INLINE
#else
#define RUNHOOK_ABI header_only
#define RUNHOOK_INLINE inline
#endif

namespace runhook {
// The tag puts the mode into the symbols of functions that only return a runhook type.
inline namespace [[gnu::abi_tag]] RUNHOOK_ABI {}
}  // namespace runhook
