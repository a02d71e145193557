#include <runhook/checkpoint/saver.hpp>

void save_in_shared_library(const runhook::Variables& variables, const char* path) {
  runhook::Saver(variables).save(path);
}
