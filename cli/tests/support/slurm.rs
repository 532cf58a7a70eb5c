//! A private Slurm of one node, with four CPUs and two GPUs that are only names. Its daemons are this test's children.

use std::{
    env, fs,
    net::{IpAddr, TcpListener, ToSocketAddrs},
    path::PathBuf,
    process::Command,
};

use nix::unistd::{self, gethostname, getuid};
use tempfile::TempDir;

use super::{Process, Ran, User, eventually};

pub struct Slurm {
    /// In the order in which they stop.
    daemons: Vec<Process>,
    folder: TempDir,
}

/// Below those that the kernel hands out, so that no other test gets it meanwhile.
fn free_port(address: IpAddr) -> u16 {
    (0..100).map(|_| fastrand::u16(10_000..32_000)).find(|&port| TcpListener::bind((address, port)).is_ok()).unwrap()
}

impl Slurm {
    pub fn start() -> Self {
        let mut slurm = Self { daemons: Vec::new(), folder: TempDir::new().unwrap() };
        let (folder, name) = (slurm.folder.path().display().to_string(), gethostname().unwrap().into_string().unwrap());
        // Slurm listens either on all addresses, or on that of the host's name.
        let address = (&*name, 0).to_socket_addrs().unwrap().find(|it| it.is_ipv4()).unwrap().ip();
        let (host, user) = (name.split('.').next().unwrap(), unistd::User::from_uid(getuid()).unwrap().unwrap().name);
        let (controller_port, node_port) = (free_port(address), free_port(address));
        // Under `linuxproc`, as under cgroups, a signal for the job reaches every process of it.
        let settings = format!(
            "ClusterName=test
             SlurmctldHost={host}({address})
             SlurmctldPort={controller_port}
             SlurmdPort={node_port}
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
             SlurmUser={user}
             SlurmdUser={user}
             AuthInfo=socket={folder}/munge
             StateSaveLocation={folder}/state
             SlurmdSpoolDir={folder}/spool
             SlurmctldPidFile={folder}/controller.pid
             SlurmdPidFile={folder}/node.pid
             ProctrackType=proctrack/linuxproc
             SelectType=select/cons_tres
             SelectTypeParameters=CR_CPU
             SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
             SlurmdParameters=config_overrides
             MailProg=/bin/true
             GresTypes=gpu
             NodeName={host} NodeAddr={address} CPUs=4 RealMemory=4096 Gres=gpu:2
             PartitionName=gpu Nodes={host} Default=YES\n"
        );
        fs::write(slurm.path("slurm.conf"), settings).unwrap();
        fs::write(slurm.path("gres.conf"), "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n").unwrap();
        slurm.run(&format!("mungekey --keyfile={folder}/key")).exits(0);
        let files = format!("--key-file={folder}/key --pid-file={folder}/munge.pid --seed-file={folder}/seed");
        slurm.start_daemon(&format!("munged --foreground --force --socket={folder}/munge {files}"), "Created ");
        slurm.start_daemon("slurmctld -D", "Running as primary controller");
        slurm.start_daemon("slurmd -D", "slurmd started");
        eventually("the node is up", || slurm.run("sinfo --noheader --format=%t").stdout == "idle\n");
        slurm
    }

    fn start_daemon(&mut self, words: &str, ready: &str) {
        self.daemons.insert(0, Process::start(&mut self.command(words)));
        self.daemons[0].says(ready);
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a command use this Slurm, and nothing of any that the tests run under.
    pub fn enter<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if ["SLURM", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "SINFO_"].iter().any(|it| name.starts_with(it)) {
                command.env_remove(name);
            }
        }
        command.env("SLURM_CONF", self.path("slurm.conf"))
    }

    fn command(&self, words: &str) -> Command {
        let mut words = words.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap())).current_dir(self.folder.path());
        self.enter(command.args(words));
        command
    }

    /// One of Slurm's commands.
    pub fn run(&self, words: &str) -> Ran {
        Process::start(&mut self.command(words)).finish()
    }

    /// The ids of the jobs that have not ended, or with `--states=all` of all.
    pub fn jobs(&self, options: &str) -> Vec<String> {
        let listed = self.run(&format!("squeue --noheader --sort=i --format=%i {options}")).exits(0).stdout;
        listed.lines().map(String::from).collect()
    }

    /// `srun OPTIONS cufo WORDS`.
    pub fn srun(&self, user: &User, options: &str, words: &str) -> Ran {
        let mut srun = user.program("srun");
        srun.args(options.split_whitespace()).arg(env!("CARGO_BIN_EXE_cufo")).args(words.split_whitespace());
        Process::start(self.enter(&mut srun)).finish()
    }
}

impl Drop for Slurm {
    /// A job would outlive the daemons.
    fn drop(&mut self) {
        if self.daemons.len() == 3 {
            self.run("scancel --me");
            eventually("Slurm's jobs have ended", || self.run("squeue --noheader").stdout.is_empty());
        }
    }
}
