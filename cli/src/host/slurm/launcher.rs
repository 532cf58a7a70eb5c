//! Submits a pool's workers, and keeps the folder that it shares with them.

use std::{
    ffi::OsString,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf, absolute},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use cufo_proto::{Access, Secret};

use super::{args::PoolArgs, commands};
use crate::{access, platform};

const KEEP_LOGS: Duration = Duration::from_hours(7 * 24);

pub struct Launcher {
    pub job_name: String,
    folder: PathBuf,
    options: Vec<String>,
    script: Vec<u8>,
    _lock: File,
}

impl Launcher {
    pub fn new(pool: &PoolArgs, server: &Access, site_file: Option<&Path>) -> Result<Self> {
        let token = server.token.as_ref().context("a pool needs a worker's token, in --token-file or CUFO_TOKEN")?;
        ensure!(!pool.sbatch.iter().any(|word| Secret::is_within(word)), "an option for sbatch holds a token");
        let usual = || Some(dirs::state_dir()?.join("cufo/pools").join(&pool.name));
        let folder = absolute(pool.dir.clone().or_else(usual).context("this user has no home folder; give --dir")?)?;
        let lock = lock(&folder).with_context(|| format!("cannot use the folder {}", folder.display()))?;

        let [idle, reserve] = [pool.idle, pool.reserve].map(humantime::format_duration);
        let words = ["worker".into(), "--slurm".into(), format!("--idle={idle}"), format!("--reserve={reserve}")];
        let words = words.into_iter().chain([format!("--server={}", server.url)]).chain(pool.worker.words());
        let words = words.chain(pool.worker.device.map(|device| format!("--device={}", device.name())));
        let mut words: Vec<OsString> =
            [std::env::current_exe()?.into()].into_iter().chain(words.map(Into::into)).collect();
        let share =
            |name: &str, text: &str| access::write_private(&folder.join(name), text).map(|()| folder.join(name));
        let paths = [
            ("--token-file", Some(share("token", token.reveal())?)),
            ("--ca-cert", server.authority.as_ref().map(|pem| share("ca.pem", pem)).transpose()?),
            ("--cache-dir", pool.worker.local.cache.cache_dir.clone()),
            ("--site", site_file.map(PathBuf::from)),
        ];
        for (option, path) in paths {
            words.extend(path.map(absolute).transpose()?.into_iter().flat_map(|path| [option.into(), path.into()]));
        }
        let command = shlex::bytes::try_join(words.iter().map(|word| word.as_encoded_bytes()))?;
        let name = format!(" --name={}-\"$SLURM_JOB_ID\"\n", pool.name);
        let script = [b"#!/bin/sh\nexec ", &*command, name.as_bytes()].concat();

        let job_name = format!("cufo-{}", pool.name);
        let chosen = [("partition", &pool.partition), ("account", &pool.account), ("gres", &pool.gres)];
        let chosen = chosen.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        let fixed = [
            format!("--job-name={job_name}"),
            format!("--time={}", pool.time.as_secs() / 60),
            format!("--signal=B:USR1@{}", pool.reserve.as_secs().min(u16::MAX.into())),
            format!("--chdir={}", folder.to_str().context("the name of the pool's folder is not UTF-8")?),
        ];
        let always = ["--parsable", "--nodes=1", "--no-requeue", "--output=worker-%j.log"].map(String::from);
        // Of two alike, sbatch takes the later.
        let options = pool.sbatch.iter().cloned().chain(chosen).chain(fixed).chain(always).collect();
        Ok(Self { job_name, folder, options, script, _lock: lock })
    }

    /// Gives the Slurm job's id.
    pub async fn start(&self) -> Result<u64> {
        let printed = commands::run("sbatch", &self.options, &self.script).await?;
        let id = printed.lines().last().and_then(|line| line.split(';').next()?.parse().ok());
        id.with_context(|| format!("sbatch printed {:?} for the job's id", printed.trim()))
    }

    pub fn last_words(&self, id: u64) -> String {
        match fs::read(self.folder.join(format!("worker-{id}.log"))) {
            Ok(log) => {
                let log = console::strip_ansi_codes(&String::from_utf8_lossy(&log)).into_owned();
                log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("its log is empty").into()
            }
            Err(_) => "it left no log, so it was cancelled, or its node does not see the pool's folder".into(),
        }
    }

    /// Never that of a worker which is still there.
    pub fn remove_old_logs(&self, has_ended: impl Fn(u64) -> bool) {
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            let id = name.strip_prefix("worker-").and_then(|rest| rest.strip_suffix(".log")?.parse().ok());
            let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
            if id.is_some_and(&has_ended) && age() > Some(KEEP_LOGS) {
                fs::remove_file(file.path()).ok();
            }
        }
    }
}

fn lock(folder: &Path) -> Result<File> {
    platform::make_private_folder(folder)?;
    let file = File::create(folder.join("lock"))?;
    // Some clusters' file systems have no locks.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        bail!("another pool runs in it; --name tells pools apart");
    }
    Ok(file)
}
