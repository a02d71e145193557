// Restores what the shared library saved.

#include <runhook/checkpoint/saver.hpp>

void save_in_shared_library(const runhook::Variables& variables, const char* path);

int main() {
  int value = 7;
  runhook::Variables variables;
  variables.track("value", value);
  save_in_shared_library(variables, "value.safetensors");
  value = 0;
  runhook::Saver(variables).restore("value.safetensors");
  return value == 7 ? 0 : 1;
}
