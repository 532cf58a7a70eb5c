//! Logs on standard error, and spans by OTLP under the standard `OTEL_*` variables.

use std::{env, io, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt, util::SubscriberInitExt};

use crate::show;

/// How long an absent collector may hold up an exit.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

pub struct Telemetry(Option<SdkTracerProvider>);

/// Call it inside the runtime. A client, which has no `role`, logs nothing unless `CUFO_LOG` asks.
pub fn start(role: Option<&'static str>) -> Telemetry {
    let provider = wants_spans().then(|| provider(role.unwrap_or("cufo"))).flatten();
    let spans = provider.as_ref().map(|provider| {
        opentelemetry::global::set_tracer_provider(provider.clone());
        // Only ours: the exporter's own connection would otherwise make spans about sending spans.
        tracing_opentelemetry::layer().with_tracer(provider.tracer("cufo")).with_filter(EnvFilter::new("cufo=info"))
    });
    let default = if role.is_some() { "warn,cufo=info" } else { "off" };
    let filter = EnvFilter::new(env::var("CUFO_LOG").as_deref().unwrap_or(default));
    let logs = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    tracing_subscriber::registry().with(spans).with(logs.with_filter(filter)).init();
    Telemetry(provider)
}

fn wants_spans() -> bool {
    let value = |name| env::var(name).unwrap_or_default().to_lowercase();
    let has_endpoint =
        !(value("OTEL_EXPORTER_OTLP_ENDPOINT") + &value("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_empty();
    let exporters = value("OTEL_TRACES_EXPORTER");
    let is_chosen = if exporters.is_empty() { has_endpoint } else { exporters.split(',').any(|name| name == "otlp") };
    is_chosen && value("OTEL_SDK_DISABLED") != "true"
}

fn provider(service_name: &'static str) -> Option<SdkTracerProvider> {
    let exporter = SpanExporter::builder().build();
    let exporter = exporter.inspect_err(|error| show::say(&format!("not exporting spans: {error}"))).ok()?;
    let mut resource = Resource::builder();
    if env::var_os("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name(service_name);
    }
    Some(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build())
}

impl Telemetry {
    pub fn flush(self) {
        if let Some(provider) = self.0 {
            provider.shutdown_with_timeout(FLUSH_LIMIT).ok();
        }
    }
}
