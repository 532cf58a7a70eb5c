//! Carries a trace from one process to the next, as a W3C `traceparent`.

use std::collections::HashMap;

use opentelemetry::{Context, propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{IdGenerator, RandomIdGenerator},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The key in gRPC metadata.
pub const TRACEPARENT: &str = "traceparent";

/// What makes `span` the parent of a span elsewhere. There is none in a process that exports no spans.
pub fn traceparent(span: &Span) -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    headers.remove(TRACEPARENT)
}

/// The context that `traceparent` stands for; an empty one if it is malformed.
pub fn context(traceparent: &str) -> Context {
    let headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}

/// The id of the trace, for logs.
pub fn id(traceparent: &str) -> String {
    context(traceparent).span().span_context().trace_id().to_string()
}

/// `traceparent` if it is well formed, and else the start of a new trace.
pub fn or_new(traceparent: &str) -> String {
    if context(traceparent).span().span_context().is_valid() {
        return traceparent.into();
    }
    let ids = RandomIdGenerator::default();
    format!("00-{}-{}-01", ids.new_trace_id(), ids.new_span_id())
}

/// Makes a span that has not been entered yet a child of `traceparent`.
pub fn adopt(span: Span, traceparent: &str) -> Span {
    // This fails when the process exports no spans, and then there is nothing to link.
    span.set_parent(context(traceparent)).ok();
    span
}
