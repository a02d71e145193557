// The only source file of the CMake target runhook::compiled.
#include <runhook/impl/src.hpp>
