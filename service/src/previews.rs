//! Shows a busy worker the jobs that it may get next. It changes nothing, so the queue's order and quotas hold.

use cufo_proto::v1::{JobSpec, PreviewJobResponse, RunOptions};
use prost::Message;
use tokio::time::Instant;

use crate::{
    Service,
    claims::{self, Claimant},
    error::Result,
    files,
};

impl Service {
    /// The first that is not `known`, of the next `depth` jobs for the worker. It goes by the queues as they were at
    /// `since` or later, so that many workers can share one look.
    pub async fn preview(
        &self,
        worker: &Claimant<'_>,
        depth: usize,
        known: &[String],
        since: Instant,
    ) -> Result<Option<PreviewJobResponse>> {
        let queues = self.previewed.get(since, claims::queues(&self.pool)).await?;
        let open = queues.iter().filter(|queue| queue.suits(worker)).take(depth);
        let (tenants, needs): (Vec<_>, Vec<_>) = open.map(|queue| (&*queue.tenant, &*queue.needs)).unzip();
        if tenants.is_empty() {
            return Ok(None);
        }
        // Tenants take turns, so the heads of all queues come before the second job of any.
        let select = sqlx::query_as(
            "SELECT id, tenant, (SELECT spec FROM job_specs WHERE job_id = id) FROM (
                 SELECT id, tenant, place, turn FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS queue (tenant, needs, turn),
                 LATERAL (SELECT id, row_number() OVER (ORDER BY rank, sequence) AS place FROM (
                     SELECT id, rank, sequence FROM jobs
                     WHERE state = 'queued' AND tenant = queue.tenant AND needs = queue.needs
                     ORDER BY rank, sequence LIMIT $3) AS head) AS numbered
                 ORDER BY place, turn LIMIT $3) AS next
             WHERE id <> ALL ($4) ORDER BY place, turn LIMIT 1",
        );
        let select = select.bind(tenants).bind(needs).bind(depth as i64).bind(known);
        let found: Option<(String, String, Vec<u8>)> = select.fetch_optional(&self.pool).await?;
        let Some((job_id, tenant, spec)) = found else { return Ok(None) };
        let mut spec = JobSpec::decode(&*spec)?;
        spec.run = spec.run.map(|run| RunOptions { device: run.device, ..RunOptions::default() });
        files::fill_sources(&self.pool, &tenant, &mut spec).await?;
        let is_whole = spec.digests().next().is_none();
        Ok(Some(PreviewJobResponse { job_id, tenant, spec: is_whole.then_some(spec) }))
    }
}
