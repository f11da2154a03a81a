#!/usr/bin/env bash
# Checks the format and lints of every source. Usage: scripts/lint.sh BUILD, a build with the tests and peers.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:?usage: scripts/lint.sh BUILD}
peers=${TEST_PEERS:-$build/peers}
tools=$build/lint-tools

if [ ! -x "$tools/bin/mypy" ]; then
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check ruff mypy
fi
"$tools/bin/ruff" check --no-cache .
"$tools/bin/ruff" format --no-cache --check .
MYPYPATH=python "$tools/bin/mypy" --strict --cache-dir "$build/mypy" --python-executable "$peers/torch/bin/python" \
    python/hocket python/_hocket_autoload bench examples scripts
shellcheck .ci/run scripts/*.sh

git ls-files -z '*.c' '*.h' '*.cu' | xargs -0 clang-format --dry-run --Werror
# clang-tidy would go over a file once for each time that it is compiled.
python3 - "$build/compile_commands.json" >"$tools/compile_commands.json" <<'END'
import json, sys
print(json.dumps(list({entry["file"]: entry for entry in json.load(open(sys.argv[1]))}.values())))
END
# Files that CMake does not compile borrow a neighbour's flags, and need the peers' headers.
git ls-files -z '*.c' ':!src/reduce/neon.c' ':!tests/fuzz' | xargs -0 -n 4 -P "$(nproc)" clang-tidy --quiet -p "$tools" \
    --extra-arg=-isystem"$peers/openmpi/include" --extra-arg=-Wno-ignored-optimization-argument \
    --extra-arg=-fno-caret-diagnostics
clang-tidy --quiet src/reduce/neon.c -- --target=aarch64-linux-gnu -std=c11 -Iinclude -Isrc
clang-tidy --quiet tests/fuzz/*.c -- -std=c11 -D_GNU_SOURCE -Iinclude -Isrc -Icli -Itests -fno-caret-diagnostics
