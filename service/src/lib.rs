//! The cufo API and its queue. All state is in PostgreSQL, so any replica can answer any call.

mod allowance;
mod api;
mod claims;
mod database;
mod demand;
mod error;
mod events;
mod files;
mod fleet;
mod gate;
mod input;
mod jobs;
mod metrics;
mod pools;
mod previews;
mod queue;
mod recent;
mod tenants;
mod tokens;
mod upkeep;
mod wakeups;

use std::{sync::Arc, time::Duration};

use cufo_proto::{
    DESCRIPTORS, MAX_MESSAGE_BYTES,
    v1::{Limits, admin_server::AdminServer, jobs_server::JobsServer, workers_server::WorkersServer},
};
pub use database::Database;
pub use error::{Error, StartError};
use futures_util::future::OptionFuture;
use sqlx::PgPool;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};
use wakeups::Wakeups;

/// How long a stopping service waits for calls in progress.
const DRAIN: Duration = Duration::from_secs(3);
/// For a peer that connects and then says nothing.
const HANDSHAKE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Config {
    /// Those on queued and running jobs are for the tenants that have none of their own.
    pub limits: Limits,
    /// How long a worker keeps a job without a heartbeat.
    pub lease: Duration,
    /// The certificate and its key, for TLS.
    pub identity: Option<Identity>,
    /// Whether anything reads the metrics, some of which cost a query.
    pub is_measured: bool,
}

/// What every call and background task works with.
struct Service {
    database: Database,
    pool: PgPool,
    config: Config,
    wakeups: Wakeups,
    known_tokens: gate::KnownTokens,
    allowances: allowance::Allowances,
    fleet: recent::Recent<fleet::Fleet>,
    turn: claims::Turn,
    previewed: recent::Recent<Vec<claims::Queue>>,
    metrics: metrics::Metrics,
    stopping: CancellationToken,
}

/// A service that is ready to answer calls.
pub struct Prepared {
    server: Server,
    config: Config,
    probes: Option<TcpListener>,
}

impl Config {
    /// Refuses a certificate or a key that cannot be used.
    pub fn prepare(self) -> Result<Prepared, StartError> {
        let mut server = Server::builder().http2_keepalive_interval(Some(Duration::from_secs(30)));
        if let Some(identity) = self.identity.clone() {
            let tls = ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE);
            server = server.tls_config(tls).map_err(StartError::Certificate)?;
        }
        Ok(Prepared { server, config: self, probes: None })
    }
}

impl Prepared {
    /// Also answers health checks, and nothing else, on that listener. It has no TLS, like Kubernetes' probes.
    pub fn with_probes(self, probes: Option<TcpListener>) -> Self {
        Self { probes, ..self }
    }

    /// Answers calls on `listener` until `stop` is cancelled.
    pub async fn serve(
        mut self,
        listener: TcpListener,
        database: Database,
        stop: CancellationToken,
    ) -> Result<(), StartError> {
        let service = Arc::new(Service {
            pool: database.pool.clone(),
            database,
            config: self.config,
            wakeups: Wakeups::default(),
            known_tokens: Default::default(),
            allowances: Default::default(),
            fleet: Default::default(),
            turn: Default::default(),
            previewed: Default::default(),
            metrics: metrics::Metrics::new(),
            stopping: stop.clone(),
        });
        let (health, health_server) = tonic_health::server::health_reporter();
        health.set_service_status("liveness", tonic_health::ServingStatus::Serving).await;
        let mut plain = Server::builder();
        let probes =
            self.probes.map(|it| plain.add_service(health_server.clone()).serve_with_incoming(TcpIncoming::from(it)));
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = Routes::new(health_server)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .add_service(AdminServer::new(api::AdminApi(service.clone())))
            .add_service(JobsServer::new(api::JobsApi(service.clone())))
            .add_service(
                WorkersServer::new(api::WorkersApi(service.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES),
            );
        let guarded =
            routes.into_axum_router().layer(axum::middleware::from_fn_with_state(service.clone(), gate::guard));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let server = self.server.add_routes(guarded.into()).serve_with_incoming_shutdown(incoming, stop.cancelled());
        let drained = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            served = server => Ok(served?),
            Some(served) = OptionFuture::from(probes) => Ok(served?),
            () = drained => Ok(()),
            never = upkeep::run(&service, health) => match never {},
            never = upkeep::tidy(&service) => match never {},
            never = service.wakeups.relay(&service.pool) => match never {},
        }
    }
}

/// In hexadecimal, from the system's generator.
fn random<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has no random numbers");
    hex::encode(bytes)
}
