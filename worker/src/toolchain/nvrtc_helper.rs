//! NVRTC in a process that stays, since its first compilation takes several times as long as the later ones.
//!
//! A helper has no job's folder: code and results go through a socket. It serves one tenant for all its life.

use std::{
    io::{self, BufReader, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    process::{Stdio, exit},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use cufo_compiler::GeneratedFile;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use prost::Message;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Nvrtc, stamps};
use crate::{Worker, folder::private_folder, process::Owned, sandbox::Tool};

/// The first argument of a `cufo` that is to be a helper. The second is NVRTC's file.
pub const SUBCOMMAND: &str = "__nvrtc-helper";

const MOST_IDLE: usize = 6;
/// NVRTC keeps much of the memory that it has once used, so a helper goes after this much work.
const LIFE: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 2 << 30;

#[derive(Message)]
pub(crate) struct Request {
    /// Of the source, and then of its headers.
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub texts: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    pub flags: Vec<String>,
    #[prost(uint32, tag = "4")]
    pub target: u32,
}

#[derive(Message)]
pub(crate) struct Answer {
    #[prost(string, tag = "1")]
    pub log: String,
    /// Both are empty if NVRTC refused the code.
    #[prost(bytes = "vec", tag = "2")]
    pub ptx: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub cubin: Vec<u8>,
    /// Why NVRTC could not be used.
    #[prost(string, optional, tag = "4")]
    failure: Option<String>,
}

fn framed(message: &impl Message) -> Vec<u8> {
    [&(message.encoded_len() as u64).to_be_bytes()[..], &message.encode_to_vec()].concat()
}

pub fn main(library: &Path) -> ! {
    let library = library.to_owned();
    let serve = std::thread::Builder::new().stack_size(cufo_compiler::STACK_BYTES).spawn(move || serve(&library));
    exit(if matches!(serve.map(|thread| thread.join()), Ok(Ok(Ok(())))) { 0 } else { 2 })
}

fn serve(library: &Path) -> Result<()> {
    let (nvrtc, socket) = (Nvrtc::load(library), UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let (mut requests, mut length) = (BufReader::new(&socket), [0; 8]);
    while requests.read_exact(&mut length).is_ok() {
        let mut bytes = vec![0; u64::from_be_bytes(length) as usize];
        requests.read_exact(&mut bytes)?;
        let Request { names, texts, flags, target } = Request::decode(&*bytes)?;
        let file = |(name, text): (_, String)| GeneratedFile { name, text: text.replace('\0', " ") };
        let files: Vec<_> = names.into_iter().zip(texts).map(file).collect();
        let nvrtc = nvrtc.as_ref().map_err(|error| anyhow!("{error:#}"));
        let answer = match nvrtc.and_then(|nvrtc| nvrtc.compile(&files[0], &files[1..], &flags, target)) {
            Ok(compiled) => {
                let (ptx, cubin) = compiled.images.map(|images| (images.ptx, images.cubin)).unwrap_or_default();
                Answer { log: compiled.log, ptx, cubin, failure: None }
            }
            Err(error) => Answer { failure: Some(format!("{error:#}")), ..Answer::default() },
        };
        (&socket).write_all(&framed(&answer))?;
    }
    Ok(())
}

/// Those that wait, with the one that worked last at the back.
#[derive(Default)]
pub(crate) struct Helpers(Mutex<Vec<Helper>>);

struct Helper {
    process: Owned,
    socket: tokio::net::UnixStream,
    /// The stamp of its NVRTC.
    library: String,
    /// Absent until it has served one.
    tenant: Option<String>,
    /// Whether the answer to its rehearsal is still to be read.
    has_rehearsed: bool,
    worked: Duration,
    _folder: TempDir,
}

impl Helper {
    fn start(worker: &Worker, library: &Path) -> io::Result<Self> {
        let folder = private_folder(worker.scratch.path(), "nvrtc-", worker.program_user())?;
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = worker.tool(Tool::Cufo, folder.path(), folder.path(), &[])?;
        command.arg(SUBCOMMAND).arg(library).env("TMPDIR", folder.path()).env("LC_ALL", "C");
        command.stdin(std::os::fd::OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        ours.set_nonblocking(true)?;
        Ok(Self {
            process: Owned::spawn_apart(command, Signal::SIGKILL)?,
            socket: tokio::net::UnixStream::from_std(ours)?,
            library: stamps::of(library),
            tenant: None,
            has_rehearsed: false,
            worked: Duration::ZERO,
            _folder: folder,
        })
    }

    async fn answer(&mut self) -> io::Result<Answer> {
        let (length, mut bytes) = (self.socket.read_u64().await?, Vec::new());
        (&mut self.socket).take(length.min(MAX_ANSWER_BYTES)).read_to_end(&mut bytes).await?;
        if bytes.len() as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Answer::decode(&*bytes)?)
    }

    async fn ask(&mut self, request: &Request) -> io::Result<Answer> {
        if std::mem::take(&mut self.has_rehearsed) {
            self.answer().await?;
        }
        self.process.enrol();
        let began = Instant::now();
        self.socket.write_all(&framed(request)).await?;
        let answer = self.answer().await?;
        self.worked += began.elapsed();
        self.process.discharge();
        Ok(answer)
    }
}

impl Helpers {
    /// Has one ready for a tenant that has none yet.
    pub async fn stand_by(&self, worker: &Worker, nvrtc: &Nvrtc) -> io::Result<()> {
        let library = stamps::of(&nvrtc.path);
        if self.0.lock().iter().any(|helper| helper.tenant.is_none() && helper.library == library) {
            return Ok(());
        }
        let mut helper = Helper::start(worker, &nvrtc.path)?;
        let texts = vec!["__global__ void rehearsal(double *a) { a[threadIdx.x] = sqrt(a[0]); }".into()];
        let target = nvrtc.targets.first().copied().unwrap_or_default();
        let rehearsal = Request { names: vec!["rehearsal.cu".into()], texts, flags: Vec::new(), target };
        helper.socket.write_all(&framed(&rehearsal)).await?;
        self.keep(Helper { has_rehearsed: true, ..helper });
        Ok(())
    }

    /// Dropping the future kills the helper.
    pub async fn compile(&self, worker: &Worker, tenant: &str, nvrtc: &Nvrtc, request: &Request) -> Result<Answer> {
        let mut waiting = self.take(tenant, &stamps::of(&nvrtc.path));
        loop {
            // One that has waited may have been killed meanwhile.
            let is_new = waiting.is_none();
            let helper = waiting.take().map_or_else(|| Helper::start(worker, &nvrtc.path), Ok);
            let mut helper = helper.context("cannot start the compiler for device code")?;
            match helper.ask(request).await {
                Ok(Answer { failure: Some(failure), .. }) => return Err(anyhow!("cannot use NVRTC: {failure}")),
                Ok(answer) => {
                    if helper.worked < LIFE {
                        self.keep(Helper { tenant: Some(tenant.into()), ..helper });
                    }
                    return Ok(answer);
                }
                Err(_) if is_new => {
                    tokio::time::timeout(Duration::from_secs(1), helper.process.wait()).await.ok();
                    helper.process.kill();
                    return Err(anyhow!("the compiler for device code failed ({})", helper.process.wait().await?));
                }
                Err(_) => {}
            }
        }
    }

    fn take(&self, tenant: &str, library: &str) -> Option<Helper> {
        let mut idle = self.0.lock();
        let of = |whose| idle.iter().rposition(|it| it.library == library && it.tenant.as_deref() == whose);
        of(Some(tenant)).or_else(|| of(None)).map(|at| idle.remove(at))
    }

    fn keep(&self, helper: Helper) {
        let mut idle = self.0.lock();
        idle.push(helper);
        if idle.len() > MOST_IDLE {
            let oldest = idle.iter().position(|it| it.tenant.is_some());
            idle.remove(oldest.unwrap_or(0));
        }
    }
}
