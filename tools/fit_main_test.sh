#!/usr/bin/env bash
# Usage: fit_main_test.sh HELLO. Tries `train`'s commands on a program around FitMain.
set -euo pipefail

hello=$(readlink -f "$1")
readonly hello
cd "$TEST_TMPDIR"

# Usage: expect PATTERN ARGUMENT...
expect() {
  local output
  output=$("$hello" "${@:2}" 2>&1) || true
  grep -Eq "$1" <<<"$output" || {
    echo "hello ${*:2} printed no '$1' in: $output" >&2
    exit 1
  }
}

expect 'test/accuracy (0\.9[5-9]|1\.0)'
[[ -s runs/hello-1/report.html ]]
expect 'test/accuracy 0\.9|1\.0' test --run_dir=runs/hello-1
expect 'Wrote 400 rows' predict --run_dir=runs/hello-1 --output=out.csv

readonly two=(trainer.devices=2 optimizer.lr=0.01 checkpoint.top_k=0)
expect 'Ranks: 2' --run_dir=whole "${two[@]}" trainer.max_steps=60
expect max_steps --run_dir=parts "${two[@]}" trainer.max_steps=25
expect 'Resuming at step 25' --run_dir=parts "${two[@]}" trainer.max_steps=60
cmp {whole,parts}/model.safetensors

# Each run of a sweep starts from the module's first weights.
expect 'val/loss' --run_dir=sweep trainer.max_steps=9 'sweep.axis=[{path: "name" values: ["a", "b"]}]'
cmp sweep/*/model.safetensors
expect 'error: .*max_epoch' trainer.max_epoch=3
