//! Links the span of each durable attempt to its caller's, for OpenTelemetry. As a child, an
//! attempt that starts a day later would make the caller's trace a day long.

use std::collections::BTreeMap;

use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::Propagator;

/// The two values are in the formats of W3C Trace Context.
const PARENT_KEY: &str = "traceparent";
const STATE_KEY: &str = "tracestate";

pub(super) struct TraceLink;

impl Propagator for TraceLink {
    fn capture(&self, values: &mut BTreeMap<String, String>) {
        let context = Span::current().context();
        let span = context.span();
        let caller = span.span_context();
        if caller.is_valid() {
            let (trace_id, span_id) = (caller.trace_id(), caller.span_id());
            let flags = caller.trace_flags().to_u8();
            values.insert(
                PARENT_KEY.into(),
                format!("00-{trace_id:032x}-{span_id:016x}-{flags:02x}"),
            );
            let state = Some(caller.trace_state().header()).filter(|state| !state.is_empty());
            values.extend(state.map(|state| (STATE_KEY.into(), state)));
        }
    }

    fn prepare_span(&self, values: &BTreeMap<String, String>, span: &Span) {
        if let Some(caller) = parse_span_context(values) {
            span.add_link(caller);
        }
    }
}

fn parse_span_context(values: &BTreeMap<String, String>) -> Option<SpanContext> {
    let mut fields = values.get(PARENT_KEY)?.strip_prefix("00-")?.split('-');
    let trace_id = TraceId::from_hex(fields.next()?).ok()?;
    let span_id = SpanId::from_hex(fields.next()?).ok()?;
    let flags = TraceFlags::new(u8::from_str_radix(fields.next()?, 16).ok()?);
    let state = values.get(STATE_KEY).and_then(|state| state.parse().ok()).unwrap_or_default();
    Some(SpanContext::new(trace_id, span_id, flags, true, state))
}

#[cfg(test)]
mod tests {
    use opentelemetry::trace::TracerProvider;
    use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[test]
    fn attempt_has_its_own_trace_with_a_link_to_the_caller() {
        let exporter = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
            let mut values = BTreeMap::new();
            TraceLink.capture(&mut values);
            assert!(values.is_empty());
            tracing::info_span!("caller").in_scope(|| TraceLink.capture(&mut values));
            TraceLink.prepare_span(&values, &tracing::info_span!("attempt"));
        });
        let [caller, attempt] = &exporter.get_finished_spans().unwrap()[..] else { panic!() };
        let (caller, link) = (&caller.span_context, &attempt.links[0].span_context);
        assert_eq!((link.trace_id(), link.span_id()), (caller.trace_id(), caller.span_id()));
        assert_ne!(attempt.span_context.trace_id(), caller.trace_id());
    }
}
