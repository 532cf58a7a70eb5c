//! `cufo.v1.Admin`.

use std::sync::Arc;

use cufo_proto::v1::{admin_server::Admin, *};
use tonic::{Request, Response};

use super::Reply;
use crate::{Service, gate::Caller, wakeups::Topic};

pub struct AdminApi(pub(crate) Arc<Service>);

#[tonic::async_trait]
impl Admin for AdminApi {
    async fn create_token(&self, request: Request<CreateTokenRequest>) -> Reply<CreateTokenResponse> {
        let (caller, made) = (Caller::of(&request)?, self.0.database.create_token(request.into_inner()).await?);
        for token @ Token { id, tenant, .. } in made.token.iter() {
            tracing::info!(token = id, tenant, role = token.role().as_str_name(), by = caller.token.id, "made a token");
        }
        Ok(Response::new(made))
    }

    async fn list_tokens(&self, _: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        Ok(Response::new(ListTokensResponse { tokens: self.0.database.list_tokens().await? }))
    }

    async fn revoke_token(&self, request: Request<RevokeTokenRequest>) -> Reply<Token> {
        let (caller, token) = (Caller::of(&request)?, self.0.database.revoke_token(&request.get_ref().id).await?);
        self.0.known_tokens.forget_all();
        tracing::info!(token = token.id, by = caller.token.id, "revoked a token");
        Ok(Response::new(token))
    }

    async fn set_quotas(&self, request: Request<SetQuotasRequest>) -> Reply<SetQuotasResponse> {
        let (caller, SetQuotasRequest { tenant, quotas }) = (Caller::of(&request)?, request.into_inner());
        self.0.database.set_quotas(&tenant, quotas.unwrap_or_default()).await?;
        self.0.wakeups.wake(Topic::Queue);
        tracing::info!(tenant, ?quotas, by = caller.token.id, "set quotas");
        Ok(Response::new(SetQuotasResponse {}))
    }

    async fn list_tenants(&self, _: Request<ListTenantsRequest>) -> Reply<ListTenantsResponse> {
        Ok(Response::new(ListTenantsResponse { tenants: self.0.database.list_tenants().await? }))
    }
}
