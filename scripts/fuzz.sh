# shellcheck shell=bash disable=SC2154  # Variables are shared with ./run and setup.sh.
# ./run fuzz: builds the targets of tests/fuzz with clang, and runs them side by side.

fuzz_targets=(native stock text session video)

compile_fuzzers() {
  local flags=-fsanitize=fuzzer-no-link
  if [[ ! -e $build/build.ninja ]]; then
    say "configuring ${build#"$root"/}"
    CC=$1/bin/clang CXX=$1/bin/clang++ quietly meson setup "$build" "$root" \
      -Db_sanitize=address,undefined -Db_lundef=false -Dwerror=false -Doptimization=1 \
      -Ddebug=false -Dcpp_args="$flags -fno-sanitize-recover=all -gline-tables-only" \
      -Dcpp_link_args="-Wl,-rpath,$1/lib${prefix:+:$prefix/lib}" \
      -D{tools,python,examples}=disabled
  fi
  say "building ${build#"$root"/}"
  quietly ninja -C "$build" build.ninja
  ninja -C "$build" --quiet "${fuzz_targets[@]/#/tests/fuzz/fuzz-}" >&2 || die "the build failed"
}

# run_fuzzer TARGET SECONDS: what it learns stays in the build folder, for the next run.
run_fuzzer() {
  local folder=$build/runs/$1 status=0 leaks=1
  mkdir -p "$folder/corpus"
  # A check between inputs misses the stack of a thread that is just starting, and takes what it
  # holds for a leak. The check at exit remains.
  [[ $1 != session ]] || leaks=0
  "$build/tests/fuzz/fuzz-$1" -max_total_time="$2" -max_len=2048 -timeout=60 -print_final_stats=1 \
    -dict="$root/tests/fuzz/words.dict" -artifact_prefix="$folder/" -detect_leaks="$leaks" \
    "$folder/corpus" "$root/tests/fuzz/corpus/$1" >"$folder/log" 2>&1 || status=$?
  if ((status == 0)); then
    echo "$1: no finding. $(grep '^Done' "$folder/log")"
  else
    grep -v -e '^#[0-9]' -e NEW_FUNC "$folder/log" | tail -n 60
    echo "$1: a FINDING; see $folder/log. Once it is fixed, add its input to tests/fuzz/corpus/$1."
  fi
  return "$status"
}

fuzz() {
  local seconds=${1:-60} chosen=("${@:2}") target clang job jobs=() status=0
  [[ $seconds =~ ^[1-9][0-9]{0,7}$ ]] || misuse "fuzz takes a number of seconds, not ${seconds@Q}"
  for target in "${chosen[@]}"; do
    [[ " ${fuzz_targets[*]} " == *" $target "* && $target != *' '* ]] ||
      misuse "there is no fuzz target called ${target@Q}; there are: ${fuzz_targets[*]}"
  done
  ((${#chosen[@]} > 0)) || chosen=("${fuzz_targets[@]}")
  [[ -z ${CUDAIPC_SANITIZE:-} ]] || die "the fuzzers bring their own sanitizers: unset CUDAIPC_SANITIZE"
  choose_build
  build+=-fuzz
  clang=$(environment_prefix fuzz)
  make_environment "$clang" "$(<"$root/scripts/fuzz-environment.yml")" "clang and libFuzzer"
  build_step compile_fuzzers "$clang"
  export ASAN_OPTIONS=allow_addr2line=1 UBSAN_OPTIONS=print_stacktrace=1
  trap 'kill -- $(jobs -p) 2>/dev/null' INT TERM
  for target in "${chosen[@]}"; do
    run_fuzzer "$target" "$seconds" &
    jobs+=("$!")
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return "$status"
}
