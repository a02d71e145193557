#!/usr/bin/env bash
# Usage: examples/run.sh [NAME] [ARG...]
# Installs what the example needs, builds it, and runs it with exec, so that signals reach it.
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cmake/setup.sh"

name=fashion_mnist
if (($#)) && [[ $1 != -* ]]; then
  name=$1
  shift
fi

packages=("${library_packages[@]}")
options=(--no-warn-unused-cli)
case $name in
  quickstart | tutorial | custom_hook | estimator | evaluator | actor_critic) ;;
  fashion_mnist) packages+=(zlib1g-dev dataset-fashion-mnist) ;;
  data_parallel | model_parallel) packages+=(libopenmpi-dev openmpi-bin) ;;
  ceres_fit) packages+=(libceres-dev) ;;
  torch_mlp | ensmallen_fit)
    options+=("-DRUNHOOK_TOOLS=$(create_conda_environment "$root/tests/environment.yml")")
    ;;
  *)
    echo "Unknown example '$name'. Choose from: quickstart tutorial custom_hook fashion_mnist" \
      "estimator evaluator actor_critic data_parallel ceres_fit torch_mlp" \
      "ensmallen_fit model_parallel" >&2
    exit 2
    ;;
esac

[[ $* != *rclone://* ]] || command -v rclone >/dev/null || packages+=(rclone)

require_toolchain
install_packages "${packages[@]}"
program=$(build_program "$name" "${options[@]}")
exec "$program" "$@"
