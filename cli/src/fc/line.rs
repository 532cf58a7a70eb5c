//! A compiler's command line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cufo_compiler::{Options, SourceFile};

use crate::{flags, platform::portable, request::is_fortran};

/// The flags of C compilers and of nvcc that matter here. The others concern speed, warnings and the target.
const KEPT_FOR_C: &[&str] = &["-D", "-U", "-I", "-isystem=", "-l", "-L"];
/// Those of the others whose value may be the next word.
const C_BEFORE_A_VALUE: &str = "-arch -code -gencode -rdc -std -ccbin -maxrregcount -Xcompiler -Xptxas -MF -MT \
    --gpu-architecture --gpu-code --generate-code --relocatable-device-code --std --compiler-bindir --maxrregcount \
    --compiler-options --ptxas-options";
/// Those that would change what a C source means, or what is made of it.
const UNSUPPORTED_FOR_C: &[&str] =
    &["-x", "--x", "-include", "--pre-include", "-E", "-S", "-M", "-MM", "-ptx", "-cubin"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Making {
    Object,
    /// `-shared`: one object of many sources.
    Library,
    Program,
}

#[derive(Clone)]
pub struct Line {
    pub making: Making,
    pub inputs: Vec<String>,
    /// The inputs and the `-l` flags together.
    order: Vec<String>,
    /// Each with its value in the same word, and without `-c` and `-o`.
    pub flags: Vec<String>,
    pub options: Options,
    output: Option<String>,
    pub asks_for_version: bool,
}

pub fn is_foreign(name: &str) -> bool {
    SourceFile { name: name.into(), contents: Vec::new() }.is_foreign()
}

pub fn is_source(name: &str) -> bool {
    is_fortran(Path::new(name)) || is_foreign(name)
}

impl Line {
    pub fn parse(words: &[String]) -> Result<Self> {
        let is_c = words.iter().any(|word| is_foreign(word)) && !words.iter().any(|word| is_fortran(Path::new(word)));
        let (mut inputs, mut flags, mut output) = (Vec::new(), Vec::new(), None);
        let (mut compiles, mut is_shared, mut asks_for_version) = (false, false, false);
        let order = flags::attached(words).iter().map(|word| portable(word)).collect();
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            let mut value = || words.next().with_context(|| format!("the flag `{word}` needs a value"));
            match word.as_str() {
                "-c" => compiles = true,
                "-dc" if is_c => compiles = true,
                "-shared" => is_shared = true,
                "-o" => output = Some(value()?),
                "-V" | "--version" => asks_for_version = true,
                flag if Options::takes_value(flag) => flags.extend([word.clone(), value()?]),
                flag if is_c && UNSUPPORTED_FOR_C.contains(&flag) => bail!("the flag `{flag}` is not supported yet"),
                flag if is_c && C_BEFORE_A_VALUE.split_whitespace().any(|it| it == flag) => drop(value()?),
                flag if flag.starts_with("-o") && flag != "-openmp" => output = Some(flag[2..].into()),
                flag if flag.starts_with('-') => flags.push(word),
                _ => inputs.push(portable(&word)),
            }
        }
        let attached = flags::attached(&flags).into_iter().map(|flag| flags::map_folder(flag, portable));
        let mut flags: Vec<_> =
            attached.filter(|flag| !is_c || KEPT_FOR_C.iter().any(|it| flag.starts_with(it))).collect();
        let options = Options::parse(&flags)?;
        // Programs count on this to build one source both for the host and for the GPU.
        let is_cuda = |flag: &String| matches!(flag.split('=').next(), Some("-cuda" | "-Mcuda"));
        if !is_c && !flags.iter().any(is_cuda) && !inputs.iter().any(|name| name.to_lowercase().ends_with(".cuf")) {
            flags.push("-nocuda".into());
        }
        let making = match (compiles, is_shared) {
            (true, _) => Making::Object,
            (_, true) => Making::Library,
            _ => Making::Program,
        };
        Ok(Self { making, inputs, order, flags, options, output, asks_for_version })
    }

    /// One for each file that is to be made.
    pub fn steps(self) -> Result<Vec<Self>> {
        if self.making != Making::Object {
            ensure!(!self.inputs.is_empty(), "no sources or objects are given");
            return Ok(vec![self]);
        }
        // `-c $^` also names the objects that a source waits for.
        let is_linked = |name: &&String| [".o", ".a", ".so", ".obj", ".mod"].iter().any(|end| name.ends_with(end));
        let sources: Vec<_> = self.inputs.iter().filter(|name| !is_linked(name)).collect();
        ensure!(!sources.is_empty(), "-c needs a source");
        ensure!(sources.len() == 1 || self.output.is_none(), "-c with -o takes one source, not {}", sources.len());
        if let Some(name) = sources.iter().find(|name| !is_source(name)) {
            bail!("the suffix of {name} is not that of Fortran, C, C++ or CUDA");
        }
        Ok(sources.into_iter().map(|source| Self { inputs: vec![source.clone()], ..self.clone() }).collect())
    }

    /// Where an input or a flag first stands on the line.
    pub fn place_of(&self, word: &str) -> Option<usize> {
        self.order.iter().position(|it| it == word)
    }

    pub fn output(&self) -> PathBuf {
        match (&self.output, self.making) {
            (Some(name), _) => name.into(),
            (None, Making::Object) => Path::new(&self.inputs[0]).with_extension("o").iter().rev().take(1).collect(),
            (None, _) => "a.out".into(),
        }
    }

    pub fn module_folder(&self) -> &Path {
        Path::new(module_folder(&self.flags).unwrap_or_default())
    }
}

pub fn module_folder(flags: &[String]) -> Option<&str> {
    flags.iter().rev().find_map(|flag| flag.strip_prefix("-module=").or(flag.strip_prefix("-J")))
}
