//! Makes a request for each `--vary` of `cufo compare`.

use std::fs::File;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{
    Parser,
    error::{ContextKind, ErrorKind},
};
use cufo_compiler::Options;
use cufo_proto::v1::Action;

use super::{Request, answer_version_flags, input};
use crate::{
    args::{BuildArgs, BuildChoices, RunArgs, TraceArgs, VariantArgs},
    flags::{self, Split},
};

pub struct Variants {
    /// None of them has standard input.
    pub requests: Vec<Request>,
    /// All of it, in a file, since every run reads it.
    pub standard_input: Option<File>,
}

pub async fn make(texts: &[String], build: BuildArgs, run: RunArgs, mut flags: Vec<String>) -> Result<Variants> {
    ensure!(texts.len() > 1, "a comparison needs at least two variants; `--vary=` is one that adds nothing");
    answer_version_flags(&mut flags);
    Options::parse(&flags)?;
    let (mut requests, mut piped) = (Vec::new(), None);
    for text in texts {
        let (own, flags) = parse(text, &flags).with_context(|| format!("in the variant `{text}`"))?;
        let build = BuildArgs { files: build.files.clone(), choices: merge(own.choices, &build.choices), ..build };
        let run = RunArgs { env: [&run.env[..], &own.env].concat(), ..run.clone() };
        let mut request = super::make(Action::Run, build, Some((run, TraceArgs::default())), flags).await?;
        if let Some(input) = request.standard_input.take().filter(|_| piped.is_none())
            && (!input::may_not_end(&input) || input::may_be_read(&request.spec, &request.options).await?)
        {
            piped = Some(input);
        }
        requests.push(request);
    }
    let standard_input = match piped {
        Some(input) => Some(input::spool(input).await?),
        None => None,
    };
    Ok(Variants { requests, standard_input })
}

/// Gives a variant's options, and its flags after the common ones.
fn parse(text: &str, common: &[String]) -> Result<(VariantArgs, Vec<String>)> {
    let words = shlex::split(text).context("a quote is not closed, or a backslash ends it")?;
    let Split { words, flags, .. } = flags::split_variant(words);
    let own = VariantArgs::try_parse_from(words).map_err(|error| match error.get(ContextKind::InvalidArg) {
        Some(word) if error.kind() == ErrorKind::UnknownArgument => {
            anyhow!("`{word}` cannot vary; nvfortran's flags, --sm, --toolkit, --use-cuda, --sanitize and --env can")
        }
        _ => anyhow!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ")),
    })?;
    let flags = [common, &flags].concat();
    Options::parse(&flags)?;
    Ok((own, flags))
}

pub fn merge(own: BuildChoices, common: &BuildChoices) -> BuildChoices {
    BuildChoices {
        sm: if own.sm.is_empty() { common.sm.clone() } else { own.sm },
        toolkit: own.toolkit.or_else(|| common.toolkit.clone()),
        use_cuda: own.use_cuda.or_else(|| common.use_cuda.clone()),
        sanitize: own.sanitize || common.sanitize,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variant_is_words_as_in_a_shell_and_overrides_what_is_common() {
        let (own, flags) = parse("-O3 --sm 80 -I 'my files' --env=A=\"b c\" -DN=4", &["-O1".into()]).unwrap();
        assert_eq!(flags, ["-O1", "-O3", "-I", "my files", "-DN=4"]);
        assert_eq!(own.env, ["A=b c"]);
        let common = BuildChoices { sm: vec![90], toolkit: Some("12".into()), use_cuda: None, sanitize: true };
        let BuildChoices { sm, toolkit, sanitize, .. } = merge(own.choices, &common);
        assert_eq!((sm, toolkit.as_deref(), sanitize), (vec![80], Some("12"), true));
    }
}
