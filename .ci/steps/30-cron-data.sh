CRON_DATA="$PWD/../shared/cron" \
    cargo test --workspace --locked --test reference_data -- --ignored --nocapture
