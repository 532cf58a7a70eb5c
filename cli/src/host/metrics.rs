//! Where the service's metrics go: to Prometheus, and by OTLP.

use anyhow::{Context, Result};
use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use crate::telemetry::{is_exported, resource};

/// Sends the service's metrics wherever they are wanted, and tells whether that is anywhere.
pub async fn start(prometheus_address: Option<&str>) -> Result<bool> {
    let mut provider = SdkMeterProvider::builder().with_resource(resource("cufo-service"));
    if is_exported("METRICS") {
        provider = provider.with_periodic_exporter(MetricExporter::builder().build().context("cannot export metrics")?);
    }
    if let Some(address) = prometheus_address {
        let registry = Registry::new();
        let exporter = opentelemetry_prometheus::exporter().with_registry(registry.clone()).scope_info_enabled(false);
        provider = provider.with_reader(exporter.build()?);
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
        let page = async move || {
            ([(CONTENT_TYPE, TEXT_FORMAT)], TextEncoder.encode_to_string(&registry.gather()).unwrap_or_default())
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/metrics", get(page))).into_future());
    }
    let is_wanted = is_exported("METRICS") || prometheus_address.is_some();
    if is_wanted {
        opentelemetry::global::set_meter_provider(provider.build());
    }
    Ok(is_wanted)
}
