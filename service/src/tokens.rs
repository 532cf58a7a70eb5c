//! Makes, lists and revokes tokens. Only their hashes are stored.

use std::time::{Duration, SystemTime};

use cufo_proto::{
    Secret,
    v1::{CreateTokenRequest, CreateTokenResponse, Role, Token},
};
use sha2::{Digest, Sha256};
use sqlx::types::time::OffsetDateTime;

use crate::{
    Database,
    error::{Error, Result},
    random,
};

const MAX_LABEL_BYTES: usize = 200;
const MAX_LIFETIME: Duration = Duration::from_secs(100 * 366 * 86_400);

macro_rules! columns {
    () => {
        "id, tenant, role, label, created_at, expires_at, revoked_at"
    };
}

#[derive(Clone, Copy, sqlx::Type)]
#[sqlx(type_name = "token_role", rename_all = "lowercase")]
enum StoredRole {
    User,
    Worker,
    Admin,
}

#[derive(sqlx::FromRow)]
struct TokenRow {
    id: String,
    tenant: String,
    role: StoredRole,
    label: String,
    created_at: OffsetDateTime,
    expires_at: Option<OffsetDateTime>,
    revoked_at: Option<OffsetDateTime>,
}

impl From<TokenRow> for Token {
    fn from(row: TokenRow) -> Self {
        let timestamp = |time: OffsetDateTime| SystemTime::from(time).into();
        let role = match row.role {
            StoredRole::User => Role::User,
            StoredRole::Worker => Role::Worker,
            StoredRole::Admin => Role::Admin,
        };
        Self {
            id: row.id,
            tenant: row.tenant,
            role: role.into(),
            label: row.label,
            create_time: Some(timestamp(row.created_at)),
            expire_time: row.expires_at.map(timestamp),
            revoke_time: row.revoked_at.map(timestamp),
        }
    }
}

pub type Hash = [u8; 32];

pub fn hash(secret: &str) -> Hash {
    Sha256::digest(secret).into()
}

impl Database {
    pub async fn create_token(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse> {
        let invalid = |text: &str| Error::Invalid(text.into());
        let role = match request.role() {
            Role::User => StoredRole::User,
            Role::Worker => StoredRole::Worker,
            Role::Admin => StoredRole::Admin,
            Role::Unspecified => return Err(invalid("a token needs a role")),
        };
        let CreateTokenRequest { tenant, label, lifetime_seconds, .. } = request;
        if !(1..=64).contains(&tenant.len()) || !tenant.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        {
            return Err(invalid("a tenant's name has 1 to 64 letters, digits, `.`, `_` and `-`"));
        } else if label.len() > MAX_LABEL_BYTES {
            return Err(Error::Invalid(format!("a label has at most {MAX_LABEL_BYTES} bytes")));
        } else if lifetime_seconds.is_some_and(|seconds| !(seconds > 0.0 && seconds <= MAX_LIFETIME.as_secs_f64())) {
            return Err(invalid("a token's lifetime must be positive, and at most 100 years"));
        }
        let id = random::<6>();
        let secret = format!("{}{id}_{}", Secret::PREFIX, random::<32>());
        let insert = sqlx::query_as(concat!(
            "WITH tenant AS (INSERT INTO tenants (name) VALUES ($3) ON CONFLICT DO NOTHING)
             INSERT INTO tokens (id, hash, tenant, role, label, expires_at)
             VALUES ($1, $2, $3, $4, $5, now() + make_interval(secs => $6)) RETURNING ",
            columns!()
        ));
        let insert = insert.bind(id).bind(hash(&secret)).bind(tenant).bind(role).bind(label).bind(lifetime_seconds);
        let row: TokenRow = insert.fetch_one(&self.pool).await?;
        Ok(CreateTokenResponse { token: Some(row.into()), secret })
    }

    pub async fn list_tokens(&self) -> Result<Vec<Token>> {
        let select = sqlx::query_as::<_, TokenRow>(concat!("SELECT ", columns!(), " FROM tokens ORDER BY created_at"));
        Ok(select.fetch_all(&self.pool).await?.into_iter().map(Token::from).collect())
    }

    pub async fn revoke_token(&self, id: &str) -> Result<Token> {
        // The message for an id that is not found would repeat it.
        if id.starts_with(Secret::PREFIX) {
            return Err(Error::Invalid("that is a token's secret; its id is the part between the two `_`".into()));
        }
        let revoke = sqlx::query_as::<_, TokenRow>(concat!(
            "UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING ",
            columns!()
        ));
        let row = revoke.bind(id).fetch_optional(&self.pool).await?;
        row.map(Token::from).ok_or_else(|| Error::NotFound(format!("token {id}")))
    }

    /// The token with this secret, whether or not it still works.
    pub async fn find_token(&self, secret: &Secret) -> Result<Option<Token>> {
        let select = sqlx::query_as::<_, TokenRow>(concat!("SELECT ", columns!(), " FROM tokens WHERE hash = $1"));
        Ok(select.bind(hash(secret.reveal())).fetch_optional(&self.pool).await?.map(Token::from))
    }
}
