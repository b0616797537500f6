#!/usr/bin/env bash
# Compares the crate with its peers. Each topic is a binary in peers/src/bin.
#
#   compare.sh                        build, time and publish everything
#   compare.sh build [TOPIC...]       build into benches/peers/target/topics/
#   compare.sh time [TOPIC [REGEX]]   time what is built: a line a row, with ours, the peer and the ratio
#   compare.sh count [TOPIC [REGEX]]  count instructions instead (needs valgrind)
#   compare.sh check                  run every side once, to see that it works
#   compare.sh publish                write the saved times and counts into docs/
#
# REGEX is matched against "section: work". For a few rows:
#
#   benches/compare.sh build arenas
#   benches/compare.sh time arenas 'scope.*(mixed|strings), 1000 a'
set -euo pipefail
cd "$(dirname "$0")/peers"

TOPICS=(programs arenas objects slots loops glibc biased cycles diagnostics)
# The topics that need a feature. Each gets a build of its own, so the rest are as users get them.
declare -A FEATURE=([biased]=biased [cycles]=collect [diagnostics]=diagnostics)

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
built=$target/topics
results=$target/results
mkdir -p "$built" "$results"
# Room for the plugin's thread-locals: see peers/src/bin/objects/plugin.rs.
export GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384

build() {
  local plain=(report) topic
  for topic; do
    if [[ -v FEATURE[$topic] ]]; then
      cargo build --release --bin "$topic" --features "${FEATURE[$topic]}"
      cp -f "$target/release/$topic" "$built"
      plain+=(baseline)
    else
      plain+=("$topic")
    fi
  done
  cargo build --release "${plain[@]/#/--bin=}" --example plugin
  for topic in "${plain[@]}"; do
    cp -f "$target/release/$topic" "$built"
  done
  cp -f "$target"/release/examples/libplugin.* "$built"
}

time_topic() {
  PEERS_RESULTS=$results/times.jsonl "$built/$1" "${@:2}"
}

count_topic() {
  local dumps
  dumps=$(mktemp -d)
  valgrind -q --tool=callgrind --combine-dumps=yes --callgrind-out-file="$dumps/$1.callgrind" \
    "$built/$1" "${@:2}"
  "$built/report" counts "$dumps"
  mv "$dumps"/* "$results" && rmdir "$dumps"
}

check_topic() {
  "$built/$1" --once "${@:2}"
}

# each FUNCTION [TOPIC [REGEX]]: calls it for that topic, or for all of them.
each() {
  if (($# > 1)); then
    "$@"
  else
    for topic in "${TOPICS[@]}"; do "$1" "$topic"; done
  fi
}

case ${1:-all} in
  all)
    rm -f "$results"/*
    build "${TOPICS[@]}"
    each time_topic
    "$built/report" publish "$results"
    ;;
  build) if (($# > 1)); then build "${@:2}"; else build "${TOPICS[@]}"; fi ;;
  time)
    (($# > 1)) || rm -f "$results/times.jsonl"
    each time_topic "${@:2}"
    ;;
  count | check) each "$1_topic" "${@:2}" ;;
  publish) "$built/report" publish "$results" ;;
  *)
    echo "compare.sh: no command '$1'; the top of this file lists them" >&2
    exit 2
    ;;
esac
