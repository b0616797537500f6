#!/usr/bin/env bash
# Runs every comparison, prints one table, and rewrites docs/performance.md and docs/speed.svg.
# Each optional feature gets a build of its own, so the other rows are as users get them.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
rm -rf "$target/tmp/compare"

cargo build --release --example plugin
AUTORELEASE_PLUGIN=$(ls "$target"/release/examples/libplugin.{so,dylib} 2>/dev/null || true)
export AUTORELEASE_PLUGIN
# mimalloc's quickest form puts all of the plugin's thread-locals in glibc's small static reserve.
export GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384

measure() {
  echo "measuring $1; criterion's own output is in $target/$1.log" >&2
  cargo bench --quiet --bench "$@" >"$target/$1.log" 2>&1
}
measure mimalloc
measure system --features archery
measure collect --features collect
measure diagnostics --features diagnostics
cargo bench --quiet --bench report -- --publish
