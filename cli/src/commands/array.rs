//! `cufo submit --array`: a job for each index, all of one program.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use anyhow::{Context, Result};

use crate::{remote::Remote, request::Request};

const PLACEHOLDER: &str = "{index}";
const MAX_INDICES: usize = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Indices(BTreeSet<u32>);

/// As sbatch writes them: `1-100`, `0-15:4` or `0,6,16-32`.
pub fn indices(text: &str) -> Result<Indices, String> {
    if text.contains('%') {
        return Err("% is not supported; the tenant's quota and the pool's size limit how many run at once".into());
    }
    let mut all = BTreeSet::new();
    for part in text.split(',') {
        let range = || {
            let (range, step) = part.split_once(':').filter(|_| part.contains('-')).unwrap_or((part, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last, step): (u32, u32, usize) = (first.parse().ok()?, last.parse().ok()?, step.parse().ok()?);
            (first <= last && step > 0).then(|| (first..=last).step_by(step))
        };
        let range =
            range().ok_or_else(|| format!("{part:?} is not an index or a rising range, as in 7, 1-100 or 0-90:10"))?;
        all.extend(range.take(MAX_INDICES + 1));
        if all.len() > MAX_INDICES {
            return Err(format!("an array has at most {MAX_INDICES} indices"));
        }
    }
    Ok(Indices(all))
}

/// The files and standard input are sent once. The specs differ only in what no build depends on.
pub async fn submit(remote: &Remote, request: Request, Indices(indices): Indices) -> Result<u8> {
    let (common, _) = remote.prepare(request, false).await?;
    for (queued, index) in indices.iter().map(u32::to_string).enumerate() {
        let mut spec = common.clone();
        let run = spec.run.get_or_insert_default();
        run.arguments.iter_mut().for_each(|word| *word = word.replace(PLACEHOLDER, &index));
        run.environment.insert(cufo_proto::ARRAY_INDEX.into(), index.clone());
        let job = remote.submit(spec).await;
        let stop =
            || format!("the first {queued} of {} jobs are queued, but none from index {index} on", indices.len());
        let job = if queued == 0 { job? } else { job.with_context(stop)? };
        writeln!(io::stdout(), "{}", job.id.escape_debug())?;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_are_written_as_for_sbatch() {
        assert_eq!(indices("9,0-15:4,3-4"), Ok(Indices([0, 3, 4, 8, 9, 12].into())));
        for bad in ["", "1,", "5-1", "-1", "1-9:0", "4:2", "a", "1-9%2", "0-4294967295", "4294967296"] {
            assert!(indices(bad).is_err(), "{bad}");
        }
    }
}
