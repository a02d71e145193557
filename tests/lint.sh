#!/usr/bin/env bash
# Usage: tests/lint.sh TOOLS_ENVIRONMENT
# `tests/run.sh --all` runs it once build/release is configured.
set -euo pipefail
tools=$1
cd "$(dirname "${BASH_SOURCE[0]}")/.."

find include src examples tests tools -name '*.[ch]pp' -print0 |
  xargs -0 "$tools/bin/clang-format" --dry-run --Werror
find .ci cmake docs examples tests \( -name '*.sh' -o -path .ci/run \) -print0 |
  xargs -0 shellcheck -x
docs/build_reference.sh "$tools/bin/doxygen" >/dev/null
"$tools/bin/python" -B tests/project/check_reference.py build/reference_xml
"$tools/bin/ruff" check --no-cache tests
"$tools/bin/ruff" format --no-cache --check tests
"$tools/bin/mypy" --strict --ignore-missing-imports --follow-imports=skip --no-site-packages \
  --cache-dir=/dev/null tests/benchmarks/*.py tests/project/check_{reference,sources}.py
"$tools/bin/python" -B tests/project/check_sources.py "$tools" build/release
echo "The linters reported nothing."
