#!/usr/bin/env bash
# Runs every comparison, prints one table, and rewrites docs/performance.md and docs/speed.svg.
# It needs valgrind. Each optional feature gets a build of its own, so the other rows are as users get them.
set -euo pipefail
cd "$(dirname "$0")/peers"
target=${CARGO_TARGET_DIR:-$PWD/target}
rm -rf "$target/tmp/compare"

cargo build --release --example plugin
AUTORELEASE_PLUGIN=$(ls "$target"/release/examples/libplugin.{so,dylib} 2>/dev/null || true)
export AUTORELEASE_PLUGIN
# mimalloc's quickest form puts all of the plugin's thread-locals in glibc's small static reserve.
export GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384

# Times a benchmark, and then counts its instructions; benches/suite/clock.rs is the other half.
measure() {
  echo "measuring $1; criterion's own output is in $target/$1.log" >&2
  cargo bench --quiet --bench "$@" >"$target/$1.log" 2>&1
  local dumps=$target/tmp/callgrind
  rm -rf "$dumps" && mkdir "$dumps"
  AUTORELEASE_CALLGRIND=$dumps cargo bench --quiet --bench "$@" >>"$target/$1.log" 2>&1 --config "
    target.'cfg(all())'.runner = ['valgrind', '--tool=callgrind', '--fair-sched=yes',
      '--zero-before=callgrind_zeroes_here', '--dump-before=callgrind_dumps_here',
      '--callgrind-out-file=$dumps/out']"
}
measure mimalloc
measure system --features archery
measure collect --features collect
measure diagnostics --features diagnostics
cargo bench --quiet --bench report -- --publish
