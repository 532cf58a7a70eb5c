//! One trace follows a job through every process, as a collector on loopback sees it.

use std::collections::BTreeMap;

use axum::{body::Bytes, routing::post};
use nix::sys::signal::Signal;
use opentelemetry_proto::tonic::{
    collector::metrics::v1::{
        ExportMetricsServiceRequest, ExportMetricsServiceResponse,
        metrics_service_server::{MetricsService, MetricsServiceServer},
    },
    collector::trace::v1::{
        ExportTraceServiceRequest as Export, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::any_value::Value,
};
use prost::Message;
use tokio::{runtime::Runtime, sync::mpsc};
use tonic::{
    Request, Response, Status,
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    programs::equip,
    support::{Process, Stack, User},
};

struct Collector(mpsc::UnboundedSender<Export>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(&self, request: Request<Export>) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.0.send(request.into_inner()).unwrap();
        Ok(Response::new(Default::default()))
    }
}

/// Passes on the names of the metrics.
struct Meters(mpsc::UnboundedSender<Vec<String>>);

#[tonic::async_trait]
impl MetricsService for Meters {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        let scopes = request.into_inner().resource_metrics.into_iter().flat_map(|batch| batch.scope_metrics);
        self.0.send(scopes.flat_map(|scope| scope.metrics).map(|metric| metric.name).collect()).unwrap();
        Ok(Response::new(Default::default()))
    }
}

/// Takes OTLP by gRPC and by HTTP at one URL.
fn collect(runtime: &Runtime) -> (String, mpsc::UnboundedReceiver<Export>, mpsc::UnboundedReceiver<Vec<String>>) {
    let _inside = runtime.enter();
    let (sender, exports) = mpsc::unbounded_channel();
    let (meters, metrics) = mpsc::unbounded_channel();
    let routes = Routes::new(TraceServiceServer::new(Collector(sender.clone())))
        .add_service(MetricsServiceServer::new(Meters(meters)))
        .into_axum_router();
    let by_http = move |body: Bytes| async move { sender.send(Export::decode(body).unwrap()).unwrap() };
    let routes = Routes::from(routes.route("/v1/traces", post(by_http)));
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    runtime.spawn(Server::builder().accept_http1(true).add_routes(routes).serve_with_incoming(incoming));
    (url, exports, metrics)
}

#[test]
fn one_trace_runs_from_the_client_through_the_queue_and_each_stage() {
    let runtime = Runtime::new().unwrap();
    let (url, mut exports, mut metrics) = collect(&runtime);
    let by_grpc = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "200"),
    ];
    let stack = Stack::start_as(User::alone(), "--workers 1", &by_grpc);
    let user = equip(stack.user());
    Process::start(user.command("run saxpy.cuf").envs([by_grpc[0]])).finish().exits(0);
    while !metrics.blocking_recv().unwrap().contains(&"cufo.jobs.finished".into()) {}
    // Each process sends its last spans as it ends.
    let token = stack.admin_token.clone();
    stack.stop(Signal::SIGTERM).0.exits(0);

    let mut spans = BTreeMap::new();
    for batch in std::iter::from_fn(|| exports.try_recv().ok()).flat_map(|export| export.resource_spans) {
        let name = batch.resource.unwrap().attributes.into_iter().find(|attribute| attribute.key == "service.name");
        let Some(Value::StringValue(service)) = name.unwrap().value.unwrap().value else { panic!("no service name") };
        for span in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
            spans.insert(span.span_id.clone(), (service.clone(), span));
        }
    }
    let trace = &spans.values().next().expect("no span came").1.trace_id;
    let mut tree = Vec::new();
    for (service, span) in spans.values() {
        assert_eq!(&span.trace_id, trace, "{} is in another trace", span.name);
        assert!(!format!("{span:?}").contains(&token));
        let parent = spans.get(&span.parent_span_id).map_or("", |(_, parent)| &parent.name);
        tree.push(format!("{service}: {parent} > {}", span.name));
    }
    tree.sort();
    let expected = [
        "cufo-service: cufo run > submit",
        "cufo-service: submit > queue",
        "cufo-worker: job > compile_device",
        "cufo-worker: job > compile_emulator",
        "cufo-worker: job > compile_host",
        "cufo-worker: job > link",
        "cufo-worker: job > run",
        "cufo-worker: job > translate",
        "cufo-worker: submit > job",
        "cufo:  > cufo run",
    ];
    assert_eq!(tree, expected);
}

#[test]
fn an_absent_collector_does_not_harm_a_run() {
    let user = equip(User::alone());
    let mut command = user.command("run hello.cuf");
    let ran = Process::start(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")).finish();
    assert_eq!(ran.exits(0).prints("hello\n").stderr, "");
}
