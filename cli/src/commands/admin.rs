//! `token` and `tenant`: through a service, or straight on its database, which is how the first token is made.

use std::{
    io::{self, Write},
    time::SystemTime,
};

use anyhow::{Context, Result};
use cufo_proto::v1::{self, CreateTokenRequest, CreateTokenResponse, Quotas, Tenant, Token};

use crate::{
    args::{DatabaseArgs, Role, ServerArgs, TenantCommand, TokenCommand},
    json::{self, Format, Json},
    remote::Remote,
    show,
};

pub enum Registry {
    Service(Remote),
    #[cfg(feature = "host")]
    Database(cufo_service::Database),
}

impl Registry {
    pub async fn open(database: &DatabaseArgs, server: &ServerArgs) -> Result<Self> {
        if database.database_url.is_some() {
            #[cfg(feature = "host")]
            return Ok(Self::Database(database.open().await?));
            #[cfg(not(feature = "host"))]
            anyhow::bail!("this cufo is only a client, and reaches a database only through a service");
        }
        let access =
            server.access()?.context("this command needs a service and an admin's token, or --database-url")?;
        Ok(Self::Service(Remote::new(&access)?))
    }

    async fn create_token(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse> {
        match self {
            Self::Service(remote) => remote.create_token(request).await,
            #[cfg(feature = "host")]
            Self::Database(database) => Ok(database.create_token(request).await?),
        }
    }

    async fn tokens(&self) -> Result<Vec<Token>> {
        match self {
            Self::Service(remote) => remote.tokens().await,
            #[cfg(feature = "host")]
            Self::Database(database) => Ok(database.list_tokens().await?),
        }
    }

    async fn revoke_token(&self, id: &str) -> Result<Token> {
        match self {
            Self::Service(remote) => remote.revoke_token(id).await,
            #[cfg(feature = "host")]
            Self::Database(database) => Ok(database.revoke_token(id).await?),
        }
    }

    async fn tenants(&self) -> Result<Vec<Tenant>> {
        match self {
            Self::Service(remote) => remote.tenants().await,
            #[cfg(feature = "host")]
            Self::Database(database) => Ok(database.list_tenants().await?),
        }
    }

    async fn set_quotas(&self, tenant: &str, quotas: Quotas) -> Result<()> {
        match self {
            Self::Service(remote) => remote.set_quotas(tenant, quotas).await,
            #[cfg(feature = "host")]
            Self::Database(database) => Ok(database.set_quotas(tenant, quotas).await?),
        }
    }
}

pub async fn token(registry: &Registry, command: TokenCommand) -> Result<u8> {
    match command {
        TokenCommand::Create { tenant, role, label, expires } => {
            let role = match role {
                Role::User => v1::Role::User,
                Role::Worker => v1::Role::Worker,
                Role::Admin => v1::Role::Admin,
            };
            let lifetime_seconds = expires.map(|period| period.as_secs_f64());
            let made = registry
                .create_token(CreateTokenRequest { tenant, role: role.into(), label, lifetime_seconds })
                .await?;
            writeln!(io::stdout(), "{}", show::plain(&made.secret))?;
            show::say(&format!("made the token {}, which cannot be shown again", made.token.unwrap_or_default().id));
        }
        TokenCommand::List(Format { json: true }) => return json::print(&Json::list(&registry.tokens().await?)?),
        TokenCommand::List(_) => {
            let heads = ["ID", "TENANT", "ROLE", "STATE", "CREATED", "EXPIRES", "LABEL"].map(String::from);
            show::table(io::stdout(), [heads].into_iter().chain(registry.tokens().await?.into_iter().map(token_row)))?;
        }
        TokenCommand::Revoke { id } => drop(registry.revoke_token(&id).await?),
    }
    Ok(0)
}

fn token_row(token: Token) -> [String; 7] {
    let state = match token.expire_time.and_then(|time| SystemTime::try_from(time).ok()) {
        _ if token.revoke_time.is_some() => "revoked",
        Some(expiry) if expiry <= SystemTime::now() => "expired",
        _ => "valid",
    };
    let role = show::words(token.role().as_str_name(), "ROLE_");
    [
        token.id,
        token.tenant,
        role,
        state.into(),
        show::time(token.create_time),
        show::time(token.expire_time),
        token.label,
    ]
}

pub async fn tenant(registry: &Registry, command: TenantCommand) -> Result<u8> {
    let tenants = registry.tenants().await?;
    match command {
        TenantCommand::List(Format { json: true }) => return json::print(&Json::list(&tenants)?),
        TenantCommand::List(_) => {
            let heads = ["TENANT", "QUEUED", "RUNNING", "MAX-QUEUED", "MAX-RUNNING"].map(String::from);
            let quota = |quota: Option<u32>| quota.map_or("default".into(), |quota| quota.to_string());
            let row = |Tenant { name, quotas, queued_jobs, running_jobs }| {
                let Quotas { max_queued_jobs, max_running_jobs } = quotas.unwrap_or_default();
                [
                    name,
                    queued_jobs.to_string(),
                    running_jobs.to_string(),
                    quota(max_queued_jobs),
                    quota(max_running_jobs),
                ]
            };
            show::table(io::stdout(), [heads].into_iter().chain(tenants.into_iter().map(row)))?;
        }
        TenantCommand::Set { name, max_queued, max_running } => {
            let before = tenants.iter().find(|tenant| tenant.name == name).and_then(|it| it.quotas).unwrap_or_default();
            let quotas = Quotas {
                max_queued_jobs: max_queued.map_or(before.max_queued_jobs, |quota| quota.0),
                max_running_jobs: max_running.map_or(before.max_running_jobs, |quota| quota.0),
            };
            registry.set_quotas(&name, quotas).await?;
        }
    }
    Ok(0)
}
