# Without the variable the models are not compiled, so the step checks that some ran.
output=$(SPRINGTIDE_LOOM=1 cargo test --package springtide --lib --locked executor::models | tee /dev/stderr)
grep -q '^test executor::models::.* ok$' <<<"$output"
SPRINGTIDE_LOOM=1 cargo clippy --package springtide --lib --tests --locked -- -D warnings
