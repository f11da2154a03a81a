#!/bin/sh
# Runs the tests that need a real GPU, in a build that is configured with its tests.
# Usage: scripts/test_gpu.sh BUILD JOBS [CTEST_FLAG...]
set -eu
build=$1
jobs=$2
shift 2

if ! (cd "$build" && ctest -C gpu -N) | grep -q ': gpu\.'; then
    echo "The GPU tests cannot be built: the headers of CUDA or NCCL were not found. Set CUDA_HOME or NCCL_HOME." >&2
    exit 1
fi
cmake --build "$build" --parallel "$jobs" --target on_gpu
"$build/bin/on_gpu"
cmake --build "$build" --parallel "$jobs" --target gpu_tests
cd "$build"
ctest -C gpu -R '^gpu\.' --output-on-failure --no-tests=error "$@"
