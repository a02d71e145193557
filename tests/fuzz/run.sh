#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh [SECONDS]
# Fuzzes the checkpoint reader under ASan and UBSan, for ten minutes by default.
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../cmake/setup.sh"

# libFuzzer is part of Clang's runtime. The environment also has the library's dependencies.
prefix=$(create_conda_environment "$root/tests/portability/clang.yml")
mkdir -p "$root/build/fuzz/corpus"
cd "$root/build/fuzz"
"$prefix/bin/clang++" -std=c++23 -O1 -g1 -fsanitize=fuzzer,address,undefined \
  -fno-sanitize-recover=all -DFMT_HEADER_ONLY -I"$root/include" -I"$root/tests" \
  -isystem "$prefix/include" -isystem "$prefix/include/eigen3" -Wl,-rpath,"$prefix/lib" \
  "$root/tests/fuzz/checkpoint_fuzzer.cpp" -o checkpoint_fuzzer

# The second seed has no checksums, so mutations of its shapes and data pass verification.
cp "$root/tests/data/version-1.safetensors" corpus/
LC_ALL=C sed 's/runhook\./another_/g' corpus/version-1.safetensors >corpus/foreign.safetensors
./checkpoint_fuzzer corpus -max_total_time="${1:-600}" -max_len=4096 -malloc_limit_mb=64 -timeout=10
