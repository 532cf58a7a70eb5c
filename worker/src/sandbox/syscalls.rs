//! The system calls that nothing in the sandbox may make.

use std::collections::BTreeMap;

use anyhow::Result;
use nix::libc::{self, c_long};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// No scientific program needs these. They reach into other processes, or into much of the kernel, or take memory or
/// disk faster than the watchdog can see.
const DENIED: &[c_long] = &[
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_fallocate,
    libc::SYS_fsopen,
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_mount,
    libc::SYS_mq_open,
    libc::SYS_msgget,
    libc::SYS_open_tree,
    libc::SYS_perf_event_open,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_ptrace,
    libc::SYS_request_key,
    libc::SYS_semget,
    libc::SYS_setns,
    libc::SYS_shmget,
    libc::SYS_syslog,
    libc::SYS_unshare,
    libc::SYS_userfaultfd,
];

/// The worker reads and writes by name in the compilers' folders, so those must hold only plain files.
const DENIED_TO_TOOLS: &[c_long] = &[
    libc::SYS_symlinkat,
    libc::SYS_mknodat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mknod,
];

/// The x32 ABI passes for x86-64, with this bit in its numbers. Some of its calls have numbers of their own.
const X32: c_long = 0x4000_0000;
const X32_OWN: std::ops::RangeInclusive<c_long> = 512..=547;

/// In the form that bubblewrap reads. A call fails as not supported, which the C library knows how to do without.
pub fn filter(is_for_tools: bool) -> Result<Vec<u8>> {
    let denied = DENIED.iter().chain(DENIED_TO_TOOLS.iter().filter(|_| is_for_tools));
    let mut rules: BTreeMap<_, _> = denied.map(|&call| (call, Vec::new())).collect();
    // A network namespace does not hold the sockets to a virtual machine's host.
    let is_vsock = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?;
    rules.insert(libc::SYS_socket, vec![SeccompRule::new(vec![is_vsock])?]);
    if cfg!(target_arch = "x86_64") {
        let twins: Vec<_> = rules.keys().copied().chain(X32_OWN).map(|call| (call | X32, Vec::new())).collect();
        rules.extend(twins);
    }
    let refusal = SeccompAction::Errno(libc::EOPNOTSUPP as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    let bytes =
        |it: seccompiler::sock_filter| [&it.code.to_ne_bytes()[..], &[it.jt, it.jf], &it.k.to_ne_bytes()].concat();
    Ok(BpfProgram::try_from(filter)?.into_iter().flat_map(bytes).collect())
}
