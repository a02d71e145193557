#pragma once

#include "runhook/os/process.hpp"

#if defined(_WIN32)
#include "runhook/os/windows/process.hpp"
#else
#include "runhook/os/posix/process.hpp"
#endif
