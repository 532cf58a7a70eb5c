//! Keeps a process in a Slurm job to that job's GPUs. Where Slurm does not hide the others, CUDA would show them.

use std::env;

/// How many GPUs Slurm says that this process has.
pub fn count() -> Option<usize> {
    env::var("SLURM_GPUS_ON_NODE").ok()?.parse().ok()
}

/// What `look` finds, if all of that is this process's to use.
pub(super) fn only<T>(look: impl FnOnce() -> Result<Vec<T>, String>) -> Result<Vec<T>, String> {
    if env::var_os("SLURM_JOB_ID").is_none() {
        return look();
    }
    within(count(), env::var_os(crate::sandbox::VISIBLE_GPUS).is_some(), look)
}

fn within<T>(
    granted: Option<usize>,
    are_named: bool,
    look: impl FnOnce() -> Result<Vec<T>, String>,
) -> Result<Vec<T>, String> {
    if granted.map_or(!are_named, |count| count == 0) {
        return Err("Slurm granted this job none; `--gres=gpu:1` asks it for one".into());
    }
    let found = look()?;
    match granted {
        Some(count) if found.len() > count => {
            Err(format!("CUDA shows {} GPUs, and not which {count} of them Slurm granted", found.len()))
        }
        _ => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_more_gpus_are_used_than_slurm_granted() {
        let used = |granted, are_named, shown| within(granted, are_named, || Ok(vec![(); shown])).map(|it| it.len());
        assert_eq!([used(Some(2), true, 2), used(Some(2), false, 2), used(None, true, 2)], [Ok(2), Ok(2), Ok(2)]);
        assert!(used(None, false, 4).unwrap_err().contains("granted this job none"));
        assert!(used(Some(0), true, 4).unwrap_err().contains("granted this job none"));
        assert!(used(Some(1), false, 4).unwrap_err().contains("shows 4 GPUs"));
    }
}
