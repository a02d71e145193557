#pragma once

#include "runhook/os/file.hpp"

#if defined(_WIN32)
#include "runhook/os/windows/file.hpp"
#else
#include "runhook/os/posix/file.hpp"
#endif
