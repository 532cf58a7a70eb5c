//! How clients and workers reach a service.

use std::{error::Error, time::Duration};

use tonic::{
    Code, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{self, Certificate, ClientTlsConfig, Endpoint},
};

use crate::Secret;

const PATIENCE: Duration = Duration::from_secs(5);

/// A service, and what a caller shows it and expects of it.
#[derive(Clone, Debug)]
pub struct Access {
    pub url: String,
    pub token: Option<Secret>,
    /// In PEM: who alone may have signed the service's certificate. Otherwise the system's authorities count.
    pub authority: Option<String>,
}

pub type Channel = InterceptedService<transport::Channel, Bearer>;

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

impl Access {
    /// A channel that connects on first use, notices a silent peer, and connects again after a break.
    pub fn connect(&self) -> Result<Channel, String> {
        let endpoint = self.endpoint()?.connect_timeout(PATIENCE);
        let channel = endpoint.http2_keep_alive_interval(PATIENCE).keep_alive_timeout(2 * PATIENCE).connect_lazy();
        let header = |token: &Secret| {
            let value = AsciiMetadataValue::try_from(format!("Bearer {}", token.reveal()));
            let mut value = value.map_err(|_| "the token has characters that no token has".to_owned())?;
            value.set_sensitive(true);
            Ok::<_, String>(value)
        };
        Ok(InterceptedService::new(channel, Bearer(self.token.as_ref().map(header).transpose()?)))
    }

    fn endpoint(&self) -> Result<Endpoint, String> {
        let url = &self.url;
        if url.contains('@') {
            return Err("a server's URL has no user or password; a token goes in CUFO_TOKEN".into());
        }
        let malformed = || format!("`{url}` is not a server's URL, such as https://HOST:PORT");
        let endpoint = Endpoint::from_shared(url.clone()).map_err(|_| malformed())?;
        let trust = match (endpoint.uri().scheme_str(), &self.authority) {
            (Some("http"), _) => return Ok(endpoint),
            (Some("https"), Some(pem)) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            (Some("https"), None) => ClientTlsConfig::new().with_native_roots(),
            _ => return Err(malformed()),
        };
        // rustls takes an IPv6 address without its brackets.
        let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let cause = |error: transport::Error| error.source().map_or(error.to_string(), ToString::to_string);
        endpoint.tls_config(trust.domain_name(host)).map_err(|error| format!("cannot use TLS: {}", cause(error)))
    }
}

/// Whether a call that failed this way may succeed when repeated.
pub fn is_transient(status: &Status) -> bool {
    // A status has a source only if tonic made it from a broken connection, whatever code it then chose.
    status.code() == Code::Unavailable || status.source().is_some()
}

/// What lies at the bottom of a failure, such as a refused connection or a certificate that is not trusted.
pub fn root_cause(status: &Status) -> String {
    let cause = std::iter::successors(status.source(), |&cause| cause.source()).last();
    cause.map_or_else(|| status.message().into(), ToString::to_string)
}
