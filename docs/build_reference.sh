#!/usr/bin/env bash
# Usage: docs/build_reference.sh [DOXYGEN]
# Writes the API reference to build/reference, and prints the path of its index.html. It fails on
# any Doxygen warning, such as that for an undocumented public name.
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cmake/setup.sh"

# is_doxygen_supported PROGRAM
is_doxygen_supported() {
  [[ $("$1" --version 2>/dev/null) =~ ([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 118))
}

doxygen=${1:-doxygen}
if ! is_doxygen_supported "$doxygen"; then
  [[ $# == 0 && $(command -v micromamba) ]] ||
    exit_with_requirement "Doxygen 1.18 or later" "$doxygen" \
      "Pass its path, or install micromamba and pass none, so that this script can install it."
  doxygen=$(create_conda_environment "$root/docs/doxygen.yml")/bin/doxygen
fi
doxygen=$(command -v "$doxygen")
[[ $doxygen == /* ]] || doxygen=$PWD/$doxygen

cd "$root"
# Doxygen keeps the pages of names that no longer exist.
rm -rf build/reference build/reference_xml
mkdir -p build
"$doxygen" docs/Doxyfile
echo "$root/build/reference/index.html"
