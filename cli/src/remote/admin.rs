//! The calls about tokens and tenants.

use anyhow::Result;
use cufo_proto::{
    Channel,
    v1::{admin_client::AdminClient, *},
};

use super::Remote;

impl Remote {
    fn admin(&self) -> AdminClient<Channel> {
        AdminClient::new(self.channel.clone())
    }

    pub async fn identity(&self) -> Result<Token> {
        self.call(async |mut client| client.get_identity(GetIdentityRequest {}).await).await
    }

    pub async fn create_token(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse> {
        self.call(async |_| self.admin().create_token(request.clone()).await).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        Ok(self.call(async |_| self.admin().list_tokens(ListTokensRequest {}).await).await?.tokens)
    }

    pub async fn revoke_token(&self, id: &str) -> Result<Token> {
        self.call(async |_| self.admin().revoke_token(RevokeTokenRequest { id: id.into() }).await).await
    }

    pub async fn tenants(&self) -> Result<Vec<Tenant>> {
        Ok(self.call(async |_| self.admin().list_tenants(ListTenantsRequest {}).await).await?.tenants)
    }

    pub async fn set_quotas(&self, tenant: &str, quotas: Quotas) -> Result<()> {
        let request = SetQuotasRequest { tenant: tenant.into(), quotas: Some(quotas) };
        self.call(async |_| self.admin().set_quotas(request.clone()).await).await.map(drop)
    }
}
