//! Reads the `[web]` section.

use std::sync::Arc;
use std::time::Duration;

use crate::config::{Settings, values};
use crate::executor::ExecutorTable;
use crate::names::normalize_name;
use crate::web::{Defaults, DurationSetting, WebOptions};

pub(super) fn configure(
    builder_options: WebOptions,
    settings: &Settings,
    executors: &ExecutorTable,
) -> Defaults {
    let section = settings.get_section("web", "", &"the web options");
    let get_duration = |keys| section.get(keys, None, parse_duration_setting).unwrap_or_default();
    let configured = WebOptions {
        timeout: get_duration(&["timeout", "request_timeout", "default_timeout"]),
        keep_alive: get_duration(&["keep_alive"]),
        max_parked: section.get(&["max_parked"], None, values::parse_count),
        stream_buffer: section.get(&["stream_buffer"], None, values::parse_count),
        ..WebOptions::default()
    };
    let executor = section.get(&["executor"], builder_options.executor.as_deref(), |name| {
        executors.find(name).map(|found| Arc::clone(&found.name))
    });
    let options = configured.merge_onto(builder_options);
    for (key, setting) in [("timeout", options.timeout), ("keep_alive", options.keep_alive)] {
        section
            .record_code_value(key, Some(setting).filter(|&it| it != DurationSetting::default()));
    }
    section.record_code_value("max_parked", options.max_parked);
    section.record_code_value("stream_buffer", options.stream_buffer);
    let zero_checks = [
        ("timeout", options.timeout == DurationSetting::After(Duration::ZERO)),
        ("keep_alive", options.keep_alive == DurationSetting::After(Duration::ZERO)),
        ("max_parked", options.max_parked == Some(0)),
        ("stream_buffer", options.stream_buffer == Some(0)),
    ];
    for (key, _) in zero_checks.into_iter().filter(|&(_, is_zero)| is_zero) {
        section.add_error(format_args!(
            "`{key}` is 0; set a positive value, or omit the key to use the default"
        ));
    }
    Defaults::new(options, executor)
}

fn parse_duration_setting(value: &str) -> Result<DurationSetting, String> {
    // Spring Boot uses `-1` for no timeout.
    if value == "-1" || matches!(&*normalize_name(value), "none" | "never" | "off" | "false") {
        return Ok(DurationSetting::Never);
    }
    let duration = values::parse_positive_duration(value);
    duration.map(DurationSetting::After).map_err(|error| format!("{error}; `none` disables it"))
}
