#pragma once

#include "runhook/os/host.hpp"

#if defined(_WIN32)
#include "runhook/os/windows/host.hpp"
#else
#include "runhook/os/posix/host.hpp"
#endif
