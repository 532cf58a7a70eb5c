//! Who may call what. Every request passes here before its body is read.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use axum::{
    extract::{Request, State},
    http::header::AUTHORIZATION,
    middleware::Next,
    response::Response,
};
use cufo_proto::{
    Secret,
    v1::{Role, Token, admin_server, jobs_server, workers_server},
};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

use crate::{
    Service,
    error::{Error, Result},
    tokens::{self, Hash},
};

/// How long a token is believed without a look at the database, and so how long it outlives its revocation.
const BELIEF: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct KnownTokens(Mutex<HashMap<Hash, (Instant, Arc<Token>)>>);

impl KnownTokens {
    pub fn forget_all(&self) {
        self.0.lock().clear();
    }
}

/// Who made a call. The call counts as open for as long as a copy of this lives.
#[derive(Clone)]
pub struct Caller {
    pub token: Arc<Token>,
    secret: Secret,
    _place: Option<Arc<OwnedSemaphorePermit>>,
}

impl Caller {
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self> {
        request.extensions().get().cloned().ok_or(Error::Unauthenticated(NO_TOKEN))
    }

    pub fn tenant(&self) -> &str {
        &self.token.tenant
    }

    pub fn is_admin(&self) -> bool {
        self.token.role() == Role::Admin
    }

    pub fn may_see(&self, tenant: &str) -> bool {
        self.is_admin() || self.tenant() == tenant
    }
}

const NO_TOKEN: &str = "the service needs a token";

/// Those that may call a service, or nothing if it needs no token. One that is not listed is closed to all.
fn roles_for(service: &str) -> Option<&'static [Role]> {
    Some(match service {
        "grpc.health.v1.Health" => return None,
        "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection" => {
            &[Role::User, Role::Worker, Role::Admin]
        }
        jobs_server::SERVICE_NAME => &[Role::User, Role::Admin],
        workers_server::SERVICE_NAME => &[Role::Worker],
        admin_server::SERVICE_NAME => &[Role::Admin],
        _ => &[],
    })
}

pub async fn guard(State(service): State<Arc<Service>>, mut request: Request, next: Next) -> Response {
    let Some(roles) = roles_for(request.uri().path().split('/').nth(1).unwrap_or_default()) else {
        return next.run(request).await;
    };
    let header = request.headers_mut().remove(AUTHORIZATION);
    let bearer = header.as_ref().and_then(|value| value.to_str().ok()?.split_once(' '));
    let secret = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, text)| Secret::new(text));
    match service.admit(secret, roles).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller.clone());
            next.run(request).await
        }
        Err(error) => Status::from(error).into_http(),
    }
}

impl Service {
    async fn admit(&self, secret: Option<Secret>, roles: &[Role]) -> Result<Caller> {
        let secret = secret.ok_or(Error::Unauthenticated(NO_TOKEN))?;
        let token = self.working_token(&secret).await?;
        if !roles.contains(&token.role()) {
            let whose = match token.role() {
                Role::Admin => "an admin's",
                Role::Worker => "a worker's",
                _ => "a user's",
            };
            return Err(Error::Forbidden(format!("this is {whose} token, which may not make that call")));
        }
        // A heartbeat that is refused would cost a job.
        let is_limited = token.role() != Role::Worker;
        let place = is_limited.then(|| self.allowance(&token.tenant).enter(&self.config.limits)).transpose()?;
        Ok(Caller { token, secret, _place: place.map(Arc::new) })
    }

    /// For a call that lasts.
    pub async fn check_again(&self, caller: &Caller) -> Result<()> {
        self.working_token(&caller.secret).await.map(drop)
    }

    async fn working_token(&self, secret: &Secret) -> Result<Arc<Token>> {
        let hash = tokens::hash(secret.reveal());
        let known = self.known_tokens.0.lock().get(&hash).filter(|(read, _)| read.elapsed() < BELIEF).cloned();
        let token = match known {
            Some((_, token)) => token,
            None => {
                let (now, found) = (Instant::now(), self.database.find_token(secret).await?);
                let token = Arc::new(found.ok_or(Error::Unauthenticated("the service does not know this token"))?);
                self.known_tokens.0.lock().insert(hash, (now, token.clone()));
                token
            }
        };
        let expiry = token.expire_time.and_then(|time| SystemTime::try_from(time).ok());
        match (token.revoke_time, expiry) {
            (Some(_), _) => Err(Error::Unauthenticated("this token has been revoked")),
            (_, Some(expiry)) if expiry <= SystemTime::now() => Err(Error::Unauthenticated("this token has expired")),
            _ => Ok(token),
        }
    }
}
