CONFIG_INPUTS="$PWD/../shared/inputs" \
    cargo test --workspace --locked --test configuration -- --ignored --nocapture
