#!/usr/bin/env bash
# Builds the libFuzzer targets in tests/fuzz, and runs each on its seeds and then for SECONDS (default 1).
# Usage: scripts/fuzz.sh [-t SECONDS] [-c] [TARGET...]
#   -c  also print how much of each source file the runs reached
# The build, the growing corpus and any finding go under FUZZ_BUILD (default build-fuzz).
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=1 coverage=
while getopts t:c option; do
    case $option in
    t) seconds=$OPTARG ;;
    c) coverage="-fprofile-instr-generate -fcoverage-mapping" ;;
    *) exit 2 ;;
    esac
done
shift $((OPTIND - 1))
[[ $seconds =~ ^[1-9][0-9]*$ ]] || { echo "fuzz.sh: -t takes whole seconds above 0" >&2 && exit 2; }
targets=("$@")
[ $# -gt 0 ] || mapfile -t targets < <(basename -s .txt tests/fuzz/seeds/*.txt)
for target in "${targets[@]}"; do
    [ -f "tests/fuzz/seeds/$target.txt" ] || { echo "fuzz.sh: no target named '$target'" >&2 && exit 2; }
done

work=$(realpath -m "${FUZZ_BUILD:-build-fuzz}")
build=$work/${coverage:+counted-}build
cmake -S tests/fuzz -B "$build" --log-level=WARNING -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_FLAGS="$coverage" >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target "${targets[@]/#/fuzz_}" >"$work/build.log" 2>&1 ||
    { cat "$work/build.log" >&2 && exit 1; }

# A seed is one line, with printf's escapes. A line that starts with # is a comment.
fuzz() {
    local corpus=$work/corpus/$1 log=$work/$1.log count=0 line
    mkdir -p "$corpus"
    while IFS= read -r line; do
        count=$((count + 1))
        [[ $line == "#"* ]] || printf %b "$line" >"$corpus/seed-$count"
    done <"tests/fuzz/seeds/$1.txt"
    # A fixed seed, so that CI does not fail by chance on an old fault.
    if LLVM_PROFILE_FILE=$work/$1.profraw "$build/bin/fuzz_$1" "$corpus" -max_total_time="$seconds" \
        -seed="${FUZZ_SEED:-1}" -rss_limit_mb=1024 -malloc_limit_mb=64 -timeout=30 -max_len=4096 \
        -close_fd_mask=2 -artifact_prefix="$work/$1-" >"$log" 2>&1; then
        echo "$1: $(grep '^Done' "$log")"
    else
        echo "$1: FAILED"$'\n'"$(grep -Ev '^(#[0-9]|INFO|\s*NEW_FUNC)' "$log" | tail -n 60)"
        return 1
    fi
}
export -f fuzz
export work build seconds ASAN_OPTIONS=quarantine_size_mb=32 UBSAN_OPTIONS=print_stacktrace=1
# shellcheck disable=SC2016 # for the inner shell
printf '%s\n' "${targets[@]}" | xargs -n 1 -P "${FUZZ_JOBS:-$(nproc)}" bash -c 'fuzz "$1"' - || exit 1

if [ -n "$coverage" ]; then
    profiles=("${targets[@]/#/$work/}")
    llvm-profdata merge "${profiles[@]/%/.profraw}" -o "$work/all.profdata"
    llvm-cov report -instr-profile="$work/all.profdata" "$build/bin/fuzz_${targets[0]}" \
        "${targets[@]/#/-object=$build/bin/fuzz_}" "$PWD/src" "$PWD/cli" |
        awk '$10 ~ /%/ && $10 != "0.00%" { printf "%-40s %5d lines %8s\n", $1, $8, $10 }'
fi
