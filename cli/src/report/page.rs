//! The report as one HTML file: the job as JSON, and the script and style in `web/` that show it.

use std::{
    fs::File,
    io::{Read, Seek},
};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use cufo_proto::v1::{self, Artifact, ArtifactKind, JobResult};
use prost::Message;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    Json,
    assembly::Assembly,
    listing::{Cuda, Source},
    timeline::Timeline,
};

const BODY: &str = include_str!("web/body.html");
const STYLE: &str = concat!(include_str!("web/page.css"), include_str!("web/code.css"), include_str!("web/plots.css"));
/// One module, in which each file may use what those before it define.
const SCRIPT: &str = concat!(
    include_str!("web/dom.js"),
    include_str!("web/format.js"),
    include_str!("web/job.js"),
    include_str!("web/summary.js"),
    include_str!("web/tables.js"),
    include_str!("web/occupancy.js"),
    include_str!("web/syntax.js"),
    include_str!("web/pane.js"),
    include_str!("web/code.js"),
    include_str!("web/chart.js"),
    include_str!("web/timeline.js"),
    include_str!("web/main.js"),
);

#[derive(Serialize)]
struct Job {
    result: Json,
    sources: Vec<Source>,
    cuda: Option<Cuda>,
    assemblies: Vec<Assembly>,
    timeline: Option<Timeline>,
}

pub async fn make(result: &JobResult, fill: &impl AsyncFn(usize, &File) -> Result<()>) -> Result<String> {
    let read = async |kind| artifacts(result, kind, fill).await;
    let mut sources = Vec::new();
    for (_, bytes) in read(ArtifactKind::Sources).await? {
        let files = v1::Sources::decode(&*bytes).context("the job's copy of its sources is damaged")?.files;
        sources.extend(files.into_iter().map(Source::new));
    }
    let cuda = read(ArtifactKind::Cuda).await?.pop();
    let cuda = cuda.map(|(artifact, bytes)| Cuda::new(&artifact.name, &String::from_utf8_lossy(&bytes), &sources));
    let assemblies = (read(ArtifactKind::Ptx).await?.into_iter().chain(read(ArtifactKind::Sass).await?))
        .map(|(artifact, bytes)| Assembly::new(artifact, &String::from_utf8_lossy(&bytes), &sources, cuda.as_ref()))
        .collect();
    let timeline = read(ArtifactKind::Timeline).await?.pop();
    let timeline = timeline.map(|(_, bytes)| Timeline::new(v1::Timeline::decode(&*bytes)?));
    let timeline = timeline.transpose().context("the job's timeline is damaged")?;
    html(&Job { result: Json::of(result)?, sources, cuda, assemblies, timeline })
}

/// The result's artifacts of one kind, with their contents.
async fn artifacts<'r>(
    result: &'r JobResult,
    kind: ArtifactKind,
    fill: &impl AsyncFn(usize, &File) -> Result<()>,
) -> Result<Vec<(&'r Artifact, Vec<u8>)>> {
    let mut found = Vec::new();
    for (index, artifact) in result.artifacts.iter().enumerate().filter(|(_, artifact)| artifact.kind() == kind) {
        let mut file = tempfile::tempfile().context("cannot make a temporary file for the report")?;
        fill(index, &file).await.with_context(|| format!("cannot get {:?} for the report", artifact.name))?;
        let mut contents = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut contents)?;
        found.push((artifact, contents));
    }
    Ok(found)
}

/// Users' text is only in the JSON, where no `<` can end the element. The policy lets the page load nothing, run only
/// this script, and never turn a string into markup.
fn html(job: &Job) -> Result<String> {
    let json = serde_json::to_string(job)?.replace('<', r"\u003c");
    let [script_hash, style_hash] = [SCRIPT, STYLE].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>cufo report</title>
<style>{STYLE}</style>
{BODY}<script type="application/json" id="job">{json}</script>
<script type="module">{SCRIPT}</script>
</html>
"#
    ))
}
