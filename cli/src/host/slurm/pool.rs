//! `cufo pool slurm`: keeps a worker on its way for each job that waits. It has no state but Slurm's queue.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Result, anyhow, bail};
use cufo_proto::{
    Access, Channel, MAX_MESSAGE_BYTES, MAX_POOL_OFFERS, is_transient, root_cause,
    v1::{Pool, ReportPoolRequest, ReportPoolResponse, WorkerStatus, workers_client::WorkersClient},
};
use cufo_worker::site::Site;
use itertools::Itertools;
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;

use super::{allocation, args::PoolArgs, commands, launcher::Launcher};
use crate::signals;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const FAREWELL: Duration = Duration::from_secs(3);
const MAX_ACTIVITY_BYTES: usize = 1000;
const READY: &str = "starts workers as jobs need them";

/// One of the pool's Slurm jobs.
#[derive(Default)]
struct Member {
    /// Why it has not begun.
    pending: Option<String>,
    /// This process submitted it, so it has today's settings.
    is_own: bool,
    has_arrived: bool,
    is_withdrawn: bool,
}

/// Why no worker has come since the last that did, and when to try again.
struct Trouble {
    text: String,
    pause: Duration,
    until: Instant,
}

struct Keeper {
    url: String,
    client: WorkersClient<Channel>,
    launcher: Launcher,
    poll: Duration,
    pool: Pool,
    /// By Slurm's ids, in its order.
    members: BTreeMap<u64, Member>,
    /// Whether Slurm may have jobs that are not among them.
    is_unsure: bool,
    trouble: Option<Trouble>,
    is_cut_off: bool,
}

pub async fn run(server: &Access, options: &PoolArgs, site_file: Option<&Path>) -> Result<u8> {
    let stop = signals::token_for(signals::INTERRUPT_OR_TERMINATE)?;
    let longest = allocation::longest_time_limit(options.time, options.reserve)?.as_secs() as u32;
    Site::load(site_file)?;
    if let Some(name) = ["sbatch", "squeue", "scancel"].into_iter().find(|name| which::which(name).is_err()) {
        bail!("Slurm's {name} is not on the PATH; run the pool where you would submit jobs");
    }
    let channel = server.connect().map_err(|error| anyhow!(error))?;
    let mut keeper = Keeper {
        url: server.url.clone(),
        client: WorkersClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES),
        launcher: Launcher::new(options, server, site_file)?,
        poll: options.poll,
        pool: Pool {
            name: options.name.clone(),
            max_workers: options.max_workers,
            activity: READY.into(),
            max_time_limit_seconds: Some(longest),
            ..Pool::default()
        },
        members: BTreeMap::new(),
        is_unsure: true,
        trouble: None,
        is_cut_off: false,
    };
    if keeper.report().await?.is_some() {
        tracing::info!("the pool {} serves {}, for time limits of up to {longest} s", options.name, server.url);
    }
    while let Some(done) = stop.run_until_cancelled(keeper.step()).await {
        done?;
    }
    keeper.pool.stopped = true;
    timeout(FAREWELL, keeper.report()).await.ok();
    Ok(0)
}

impl Keeper {
    async fn step(&mut self) -> Result<()> {
        // Slurm first: a worker that has ended by now has said all that it will to the service.
        let looked = self.look().await;
        if let Some(answer) = self.report().await? {
            self.welcome(answer.workers);
            let activity = match looked {
                Ok(ended) => {
                    self.bury(&ended);
                    self.adjust(answer.waiting_jobs as usize).await;
                    self.activity()
                }
                Err(error) => format!("cannot ask Slurm: {error:#}"),
            };
            let activity = &activity[..activity.floor_char_boundary(MAX_ACTIVITY_BYTES)];
            if activity != self.pool.activity {
                tracing::info!("the pool {activity}");
                self.pool.activity = activity.into();
                self.report().await?;
            }
        }
        sleep(self.poll).await;
        Ok(())
    }

    /// Gives nothing while the service is out of reach.
    async fn report(&mut self) -> Result<Option<ReportPoolResponse>> {
        let awaited = self.members.iter().filter(|(_, member)| !member.has_arrived);
        let worker_names = awaited.map(|(id, _)| format!("{}-{id}", self.pool.name)).collect();
        let answer = self.client.report_pool(ReportPoolRequest { pool: Some(self.pool.clone()), worker_names }).await;
        let was_cut_off = std::mem::replace(&mut self.is_cut_off, answer.is_err());
        match answer {
            Ok(answer) => return Ok(Some(answer.into_inner())),
            Err(status) if status.code() == Code::Unimplemented => bail!("{} is too old for pools", self.url),
            Err(status) if !is_transient(&status) => bail!("{} refuses this pool: {}", self.url, status.message()),
            Err(_) if was_cut_off => {}
            Err(status) => tracing::warn!("cannot reach the service, and will keep trying: {}", root_cause(&status)),
        }
        Ok(None)
    }

    /// Gives the members that Slurm no longer has. An empty pool does not trouble it.
    async fn look(&mut self) -> Result<Vec<u64>> {
        if self.members.is_empty() && !self.is_unsure {
            return Ok(Vec::new());
        }
        let jobs = commands::jobs(&self.launcher.job_name).await?;
        let ended = self.members.keys().filter(|id| !jobs.iter().any(|job| job.id == **id)).copied().collect();
        for job in jobs {
            let member = self.members.entry(job.id).or_insert_with(|| {
                tracing::info!("found Slurm job {}", job.id);
                Member::default()
            });
            member.pending = job.pending;
        }
        self.is_unsure = false;
        Ok(ended)
    }

    fn welcome(&mut self, workers: Vec<WorkerStatus>) {
        for worker in workers {
            let id = worker.name.rsplit('-').next().and_then(|id| id.parse().ok());
            let Some(member) = id.and_then(|id| self.members.get_mut(&id)) else { continue };
            member.has_arrived = true;
            if let Some(offer) = worker.capabilities.filter(|_| member.is_own) {
                self.trouble = None;
                self.pool.offers.retain(|known| *known != offer);
                self.pool.offers.insert(0, offer);
                self.pool.offers.truncate(MAX_POOL_OFFERS);
            }
        }
    }

    fn bury(&mut self, ended: &[u64]) {
        let gone = self.members.extract_if(.., |id, _| ended.contains(id));
        if let Some((id, _)) = gone.filter(|(_, member)| !member.has_arrived && !member.is_withdrawn).last() {
            self.back_off(format!("Slurm job {id} ended before its worker came: {}", self.launcher.last_words(id)));
        }
        if !ended.is_empty() {
            self.launcher.remove_old_logs(|id| !self.members.contains_key(&id));
        }
    }

    fn back_off(&mut self, text: String) {
        let pause = LONGEST_PAUSE.min(2 * self.trouble.as_ref().map_or(self.poll, |trouble| trouble.pause));
        tracing::warn!("trying again in {}: {text}", humantime::format_duration(pause));
        self.trouble = Some(Trouble { text, pause, until: Instant::now() + pause });
    }

    fn coming(&self) -> impl Iterator<Item = (&u64, &Member)> {
        self.members.iter().filter(|(_, member)| !member.has_arrived && !member.is_withdrawn)
    }

    async fn adjust(&mut self, waiting_jobs: usize) {
        let pending = self.coming().filter(|(_, member)| member.pending.is_some()).map(|(&id, _)| id);
        for id in pending.skip(waiting_jobs).collect_vec() {
            match commands::withdraw(id).await {
                Ok(()) => {
                    tracing::info!("withdrew Slurm job {id}, for which no job waits");
                    self.members.entry(id).or_default().is_withdrawn = true;
                }
                Err(error) => tracing::warn!("cannot withdraw Slurm job {id}: {error:#}"),
            }
        }
        let room = (self.pool.max_workers as usize).saturating_sub(self.members.len());
        let allowed = match &self.trouble {
            Some(trouble) => usize::from(trouble.until <= Instant::now()),
            None => usize::MAX,
        };
        for _ in 0..waiting_jobs.saturating_sub(self.coming().count()).min(room).min(allowed) {
            match self.launcher.start().await {
                Ok(id) => {
                    tracing::info!("submitted Slurm job {id}");
                    self.members.insert(id, Member { is_own: true, ..Member::default() });
                    self.trouble.iter_mut().for_each(|trouble| trouble.until = Instant::now() + trouble.pause);
                }
                Err(error) => {
                    // An sbatch that timed out may have made its job.
                    self.is_unsure = true;
                    return self.back_off(format!("{error:#}"));
                }
            }
        }
    }

    fn activity(&self) -> String {
        let workers = |count| format!("{count} worker{}", if count == 1 { "" } else { "s" });
        let reasons = self.coming().filter_map(|(_, member)| member.pending.as_ref()).filter(|it| *it != "None");
        match (self.coming().count(), reasons.unique().join(", "), &self.trouble) {
            (0, _, Some(trouble)) => format!("cannot start a worker: {}", trouble.text),
            (0, ..) if self.members.len() >= self.pool.max_workers as usize => {
                format!("is at its limit of {}", workers(self.pool.max_workers as usize))
            }
            (0, ..) => READY.into(),
            (count, reasons, _) if reasons.is_empty() => format!("is starting {}", workers(count)),
            (count, reasons, _) => format!("is starting {}; Slurm's reason for the wait is {reasons}", workers(count)),
        }
    }
}
