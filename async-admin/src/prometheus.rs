//! `/metrics`, in Prometheus's text format and with the names that Micrometer would use.

use std::fmt::{self, Display, Formatter, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use springtide::metrics::{Metric, Series, Value, gather, gather_cluster, gather_stored_calls};

use crate::context::Context;

pub(crate) async fn render_metrics(State(context): State<Arc<Context>>) -> impl IntoResponse {
    let cluster = context.read_cluster().await.and_then(|snapshot| snapshot.data);
    let render = |context: &Context| {
        let mut metrics = gather(&context.runtime);
        if let Some(data) = cluster {
            metrics.extend(gather_cluster(&data.status));
            metrics.extend(gather_stored_calls(&data.functions));
        }
        Exposition(metrics).to_string()
    };
    let text = context.run_blocking(render).await;
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

struct Exposition(Vec<Metric>);

impl Display for Exposition {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for metric in &self.0 {
            let (kind, suffix) = match &metric.series[0].value {
                Value::Counter(_) => ("counter", Some("total")),
                Value::Gauge(_) => ("gauge", None),
                Value::Timer(timer) if timer.buckets.is_empty() => ("summary", None),
                Value::Timer(_) => ("histogram", None),
            };
            let words: Vec<_> = metric.name.split('.').chain(metric.unit).chain(suffix).collect();
            let name = words.join("_");
            writeln!(f, "# HELP {name} {}\n# TYPE {name} {kind}", metric.help)?;
            metric.series.iter().try_for_each(|series| write_series(f, &name, series))?;
        }
        Ok(())
    }
}

fn write_series(f: &mut Formatter<'_>, name: &str, series: &Series) -> fmt::Result {
    let labels = Labels(&series.labels);
    match &series.value {
        Value::Counter(count) => writeln!(f, "{name}{{{labels}}} {count}"),
        Value::Gauge(level) if series.labels.is_empty() => writeln!(f, "{name} {level}"),
        Value::Gauge(level) => writeln!(f, "{name}{{{labels}}} {level}"),
        Value::Timer(timer) => {
            let mut cumulative_count = 0;
            for &(bound, count) in &timer.buckets {
                cumulative_count += count;
                let seconds = bound.as_secs_f64();
                let bound: &dyn Display = if bound == Duration::MAX { &"+Inf" } else { &seconds };
                writeln!(f, "{name}_bucket{{{labels},le=\"{bound}\"}} {cumulative_count}")?;
            }
            writeln!(f, "{name}_sum{{{labels}}} {}", timer.total.as_secs_f64())?;
            writeln!(f, "{name}_count{{{labels}}} {}", timer.count)
        }
    }
}

struct Labels<'a>(&'a [(&'static str, String)]);

impl Display for Labels<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, (key, value)) in self.0.iter().enumerate() {
            write!(f, "{}{}=\"", if index == 0 { "" } else { "," }, key.replace('.', "_"))?;
            value.chars().try_for_each(|character| match character {
                '\n' => f.write_str("\\n"),
                '"' | '\\' => write!(f, "\\{character}"),
                _ => f.write_char(character),
            })?;
            f.write_char('"')?;
        }
        Ok(())
    }
}
