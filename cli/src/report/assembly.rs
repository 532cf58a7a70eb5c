//! PTX and SASS, with the source line that each instruction came from.

use std::collections::HashMap;

use cufo_proto::v1::{Artifact, ArtifactKind};
use itertools::Itertools;
use serde::Serialize;

use super::listing::{Cuda, Origin, Row, Source, find, last_part, place, unquote};

/// Without the lines that only say where the others came from.
#[derive(Serialize)]
pub struct Assembly {
    name: String,
    language: &'static str,
    target: u32,
    rows: Vec<Row>,
    /// Each function's symbol, and the index of its first row.
    functions: Vec<(String, usize)>,
}

/// What the paths in debugging information stand for.
struct Paths<'a> {
    sources: &'a [Source],
    cuda: Option<&'a Cuda>,
    /// Where the compiler ran, which it puts before each relative name.
    folder: String,
}

#[derive(Clone, Copy)]
enum Named {
    Source(usize),
    Cuda,
}

impl Assembly {
    pub fn new(artifact: &Artifact, text: &str, sources: &[Source], cuda: Option<&Cuda>) -> Self {
        let is_sass = artifact.kind() == ArtifactKind::Sass;
        let language = if is_sass { "SASS" } else { "PTX" };
        let (name, target) = (artifact.name.clone(), artifact.target);
        let mut assembly = Self { name, language, target, rows: Vec::new(), functions: Vec::new() };
        if is_sass {
            assembly.read_sass(text, sources, cuda);
        } else {
            assembly.read_ptx(text, sources, cuda);
        }
        assembly
    }

    fn read_ptx(&mut self, text: &str, sources: &[Source], cuda: Option<&Cuda>) {
        let files = text.lines().filter_map(|line| {
            let rest = line.trim_start().strip_prefix(".file")?;
            Some((numbers(rest).next()?, unquote(rest)?))
        });
        let files = files.collect_vec();
        let paths = Paths::new(files.iter().map(|(_, path)| path), sources, cuda);
        let files: HashMap<_, _> = files.iter().map(|(index, path)| (*index, paths.named(path))).collect();

        // An instruction of the header counts for the line that it was inlined at. That may be in the header too,
        // and then an earlier `.loc` has said where that one was inlined.
        let mut origins = HashMap::<[u32; 3], Origin>::new();
        let own = |[file, line, _]: [u32; 3]| Some(paths.origin((*files.get(&file)?)?, line));
        let (mut origin, mut in_debug_section) = (Origin::default(), false);
        for (number, line) in (1..).zip(text.lines()) {
            let code = line.trim();
            let (word, rest) = code.split_once(char::is_whitespace).unwrap_or((code, ""));
            if in_debug_section || word == ".section" && rest.trim_start().starts_with(".debug") {
                in_debug_section = !code.ends_with('}');
            } else if word == ".loc" {
                let Some(at) = numbers(rest).next_array() else { continue };
                let caller = rest.split_once("inlined_at").and_then(|(_, caller)| numbers(caller).next_array());
                let inherited = caller.and_then(|caller| own(caller).or_else(|| origins.get(&caller).copied()));
                origin = own(at).or(inherited).unwrap_or_default();
                origins.insert(at, origin);
            } else if word != ".file" {
                if let Some(symbol) = ptx_function(code) {
                    self.functions.push((symbol.into(), self.rows.len()));
                    origin = Origin::default();
                }
                let is_instruction = code.starts_with(|c: char| c.is_ascii_lowercase() || c == '@');
                self.push(number, line, is_instruction.then_some(origin));
            }
        }
    }

    /// As `nvdisasm` prints it. Each `//## File` comment names a line, and a run of them goes outwards to the callers.
    fn read_sass(&mut self, text: &str, sources: &[Source], cuda: Option<&Cuda>) {
        let places = |line: &str| {
            let parts = line.trim_start().strip_prefix("//## File ")?.split(" inlined at ");
            let place = |part: &str| Some((unquote(part)?, numbers(part.rsplit_once(", line ")?.1).next()?));
            Some(parts.filter_map(place).collect_vec())
        };
        let all = text.lines().filter_map(places).flatten().map(|(path, _)| path).unique().collect_vec();
        let paths = Paths::new(&all, sources, cuda);
        let files: HashMap<_, _> = all.iter().map(|path| (path, paths.named(path))).collect();

        let (mut origin, mut in_run) = (None, false);
        for (number, line) in (1..).zip(text.lines()) {
            if let Some(places) = places(line) {
                let own = places.iter().find_map(|(path, line)| Some(paths.origin(files[path]?, *line)));
                (origin, in_run) = (origin.filter(|_| in_run).or(own), true);
                continue;
            }
            in_run = false;
            if let Some(symbol) = line.strip_prefix(".text.").and_then(|rest| rest.strip_suffix(':')) {
                self.functions.push((symbol.into(), self.rows.len()));
                origin = None;
            }
            let is_instruction = line.trim_start().starts_with("/*") && line.contains(';');
            self.push(number, line, origin.filter(|_| is_instruction));
        }
    }

    fn push(&mut self, number: u32, text: &str, origin: Option<Origin>) {
        self.rows.push(Row { number, text: text.into(), origin: origin.unwrap_or_default() });
    }
}

/// The whole numbers that `text` begins with.
fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split([' ', '\t', ',']).filter(|word| !word.is_empty()).map_while(|word| word.parse().ok())
}

/// The symbol in a line such as `.visible .entry name(` or `.func (.param .b32 result) name(`.
fn ptx_function(code: &str) -> Option<&str> {
    let directives = Some(code).filter(|code| code.starts_with('.'))?;
    let rest = directives.split_once(".entry ").or_else(|| directives.split_once(".func "))?.1.trim_start();
    let rest = if rest.starts_with('(') { rest.split_once(')')?.1 } else { rest };
    rest.split('(').next().map(str::trim)
}

impl<'a> Paths<'a> {
    /// Takes for the folder the one that explains the most paths.
    fn new<'p>(paths: impl IntoIterator<Item = &'p String>, sources: &'a [Source], cuda: Option<&'a Cuda>) -> Self {
        let names = sources.iter().map(Source::marked_name).collect_vec();
        let folders = paths.into_iter().flat_map(|path| names.iter().filter_map(|name| path.strip_suffix(name)));
        let votes = folders.filter(|folder| folder.ends_with('/')).counts();
        let folder = votes.into_iter().max_by_key(|&(folder, votes)| (votes, std::cmp::Reverse(folder.len())));
        Self { sources, cuda, folder: folder.map_or("", |(folder, _)| folder).into() }
    }

    fn named(&self, path: &str) -> Option<Named> {
        if self.cuda.is_some_and(|cuda| last_part(&cuda.name) == last_part(path)) {
            return Some(Named::Cuda);
        }
        let whole = self.sources.iter().position(|source| source.marked_name() == path);
        whole.or_else(|| find(self.sources, path.strip_prefix(&self.folder).unwrap_or(path))).map(Named::Source)
    }

    fn origin(&self, file: Named, line: u32) -> Origin {
        match file {
            Named::Source(file) => Origin { place: place(self.sources, file, line), cuda_line: None },
            Named::Cuda => self.cuda.map(|cuda| cuda.origin(line)).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::listing::tests::source, *};

    /// Each linked instruction's first word, with its file, line and CUDA line.
    fn links(kind: ArtifactKind, text: &str) -> Vec<(String, (usize, u32), Option<u32>)> {
        let sources = [source("é.cuf", "1\n2\n3\n4"), source("job/é.cuf", "1\n2")];
        let cuda = Cuda::new("k.cu", "head\n#line 3 \"é.cuf\"\nx\ny", &sources);
        let assembly =
            Assembly::new(&Artifact { kind: kind.into(), ..Default::default() }, text, &sources, Some(&cuda));
        assert_eq!(assembly.functions.iter().map(|(symbol, _)| symbol).collect_vec(), ["f", "k"]);
        let link = |row: Row| Some((row.text.trim().into(), row.origin.place?, row.origin.cuda_line));
        assembly.rows.into_iter().filter_map(link).collect()
    }

    #[test]
    fn ptx_counts_for_the_innermost_line_of_the_users() {
        let ptx = r#"
            .func  (.param .b32 func_retval0) f(
            .loc 3 2 1
            other;
            .visible .entry k(
            unmarked;
            .loc 1 1 3
            .loc 1 2 3, function_name $L__info_string0, inlined_at 1 1 3
            .loc 2 70 3, function_name $L__info_string1, inlined_at 1 2 3
            .loc 2 80 7, function_name $L__info_string2, inlined_at 2 70 3
            nested;
            $L__BB0_1:
            .loc 1 0 3
            nowhere;
            .loc 4 4 1
            @%p1 edited;
            .file 1 "/job/\303\251.cuf"
            .file 2 "/job/cufo.cuh"
            .file 3 "/job/job/\303\251.cuf"
            .file 4 "/job/k.cu""#;
        let expected = [("other;", (1, 2), None), ("nested;", (0, 2), None), ("@%p1 edited;", (0, 4), Some(4))];
        assert_eq!(links(ArtifactKind::Ptx, ptx), expected.map(|(text, place, line)| (text.into(), place, line)));
    }

    #[test]
    fn so_does_sass() {
        let sass = ".text.f:\n.text.k:\n\
            //## File \"/x/cufo.cuh\", line 80 inlined at \"/x/cufo.cuh\", line 70\n\
            //## File \"/x/cufo.cuh\", line 70 inlined at \"/x/é.cuf\", line 2\n\
            //## File \"/x/é.cuf\", line 2 inlined at \"/x/é.cuf\", line 1\n\
            //## File \"/x/é.cuf\", line 1\n\
            /*0000*/ A ;\n\
            //## File \"/x/é.cuf\", line 4\n\
            /*0010*/ B ;";
        let expected = [("/*0000*/ A ;".into(), (0, 2), None), ("/*0010*/ B ;".into(), (0, 4), None)];
        assert_eq!(links(ArtifactKind::Sass, sass), expected);
    }
}
