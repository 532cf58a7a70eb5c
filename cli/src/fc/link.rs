//! Finds the sources that one step needs, and makes one job of them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use cufo_compiler::{Options, Outline, SourceFile, outline};
use itertools::Itertools;

use super::{
    line::{self, Line, Making},
    object::{Object, Saved, Unit},
};
use crate::{flags, platform::portable, request::Program};

/// Of a line's flags, those that count even if it has no source.
const FOR_LINKING: &[&str] = &["-l", "-Wl,", "-Xlinker", "-cuda", "-Mcuda", "-gpu"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Source,
    Object,
    Archive,
    Module,
}

struct Part {
    unit: Unit,
    origin: Origin,
    /// The file that it came from.
    path: PathBuf,
    options: Options,
    outline: Outline,
}

pub struct Parts {
    parts: Vec<Part>,
    here: PathBuf,
    /// The `-l` flags that stood for libraries of `cufo fc`'s own making.
    resolved: Vec<String>,
}

#[derive(Default)]
pub struct Linked {
    pub sources: Vec<SourceFile>,
    pub includes: Vec<SourceFile>,
    pub flags: Vec<String>,
    /// The sources on this line, and their includes.
    pub new_files: Vec<String>,
}

impl Part {
    fn new(unit: Unit, origin: Origin, path: &Path) -> Result<Self> {
        let (options, Saved(source)) = (Options::parse(&unit.flags)?, &unit.source);
        let includes = unit.includes.iter().map(|Saved(file)| file.clone()).collect_vec();
        let outline = match source.is_foreign() {
            true => {
                Outline { words: includes.iter().chain([source]).flat_map(words_of_c).collect(), ..Outline::default() }
            }
            false => outline(source, &includes, &options),
        };
        Ok(Self { unit, origin, path: path.into(), options, outline })
    }

    fn mentions(&self, name: &str) -> bool {
        let mut files = self.unit.includes.iter().chain([&self.unit.source]);
        files.any(|Saved(file)| identifiers(file).contains(name.as_bytes()))
    }

    fn is_foreign(&self) -> bool {
        self.unit.source.0.is_foreign()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.outline.modules.iter().chain(&self.outline.procedures)
    }

    fn clashes_with(&self, other: &Self) -> bool {
        self.unit == other.unit
            || (self.outline.has_main && other.outline.has_main)
            || self.names().any(|name| other.names().contains(name))
    }

    /// It errs towards yes, which costs only time.
    fn may_need(&self, other: &Self) -> bool {
        other.is_foreign()
            || other.outline.has_unlisted
            || other.outline.has_main
            || other.names().any(|name| self.outline.words.contains(name))
    }

    fn module_folders(&self) -> impl Iterator<Item = PathBuf> {
        let own = line::module_folder(&self.unit.flags).into_iter().chain([""]);
        let own = own.chain(self.options.include_dirs.iter().map(String::as_str));
        own.map(|folder| self.unit.folder.join(folder)).chain(self.path.parent().map(Into::into))
    }
}

fn identifiers(file: &SourceFile) -> impl Iterator<Item = &[u8]> {
    file.contents.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')
}

/// As Fortran knows them: C calls `solve` as `solve_`.
fn words_of_c(file: &SourceFile) -> impl Iterator<Item = String> {
    identifiers(file).map(|word| String::from_utf8_lossy(word.strip_suffix(b"_").unwrap_or(word)).to_ascii_lowercase())
}

/// Nothing for another compiler's file.
fn read(path: &Path, origin: Origin) -> Result<Option<Vec<Part>>> {
    let read = || {
        let bytes = fs::read(path)?;
        let found = match Object::decode(&bytes)? {
            Some(object) => Some((object, origin)),
            None => Object::decode_archive(&bytes)?.map(|members| (members, Origin::Archive)),
        };
        let parts = |(Object(units), origin)| units.into_iter().map(|unit| Part::new(unit, origin, path)).collect();
        found.map(parts).transpose()
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The first of these files that `cufo fc` made.
fn find(paths: impl Iterator<Item = PathBuf>, origin: Origin) -> Result<Option<Vec<Part>>> {
    paths.filter(|path| path.is_file()).find_map(|path| read(&path, origin).transpose()).transpose()
}

impl Parts {
    /// Needs the compiler's stack.
    pub fn gather(line: &Line, here: PathBuf) -> Result<Self> {
        let (mut all, mut resolved) = (Vec::new(), Vec::new());
        for name in &line.inputs {
            if line::is_source(name) {
                let Program { mut sources, includes } =
                    Program::read(vec![name.clone()], &Options::parse(&line.flags)?)?;
                let (source, includes) = (Saved(sources.swap_remove(0)), includes.into_iter().map(Saved).collect());
                let unit = Unit { folder: here.clone(), source, includes, flags: line.flags.clone() };
                all.push((line.place_of(name), vec![Part::new(unit, Origin::Source, Path::new(name))?]));
            } else {
                let advice = "machine code cannot go into a job; `make CC=\"cufo fc\"` compiles C too";
                let parts = read(Path::new(name), Origin::Object)?;
                all.push((
                    line.place_of(name),
                    parts.with_context(|| format!("{name} is not from `cufo fc`: {advice}"))?,
                ));
            }
        }
        for name in line.options.libraries.iter().filter(|_| line.making != Making::Object) {
            let files = line.options.library_dirs.iter().cartesian_product(["so", "a"]);
            let files = files.map(|(folder, suffix)| Path::new(folder).join(format!("lib{name}.{suffix}")));
            if let Some(parts) = find(files, Origin::Archive)? {
                all.push((line.place_of(&format!("-l{name}")), parts));
                resolved.push(format!("-l{name}"));
            }
        }
        // Of two archives that define a name, the earlier counts.
        let all = all.into_iter().sorted_by_key(|(place, _)| *place).flat_map(|(_, parts)| parts);
        let (members, mut named): (Vec<_>, Vec<_>) = all.partition(|part| part.origin == Origin::Archive);
        let mut own = Self { parts: Vec::new(), here, resolved };
        named.retain(|part| part.origin == Origin::Source || !part.outline.is_blank);
        for part in named {
            if own.parts.iter().all(|known| known.unit != part.unit) {
                own.parts.push(part);
            }
        }
        own.complete(members, line)?;
        Ok(own)
    }

    /// Adds the archives' members that are needed, and then the sources of modules whose objects are not named.
    fn complete(&mut self, mut members: Vec<Part>, line: &Line) -> Result<()> {
        let (mut next_for_members, mut next_for_modules) = (0, 0);
        if self.parts.is_empty() {
            self.parts.extend(members.extract_if(.., |member| member.outline.has_main).take(1));
        }
        while next_for_modules < self.parts.len() {
            if next_for_members < self.parts.len() {
                let needed = members.extract_if(.., |it| self.parts[next_for_members].may_need(it)).collect_vec();
                needed.into_iter().for_each(|member| self.add(member));
                next_for_members += 1;
                continue;
            }
            let user = &self.parts[next_for_modules];
            let of_line = [""].into_iter().chain(line.options.include_dirs.iter().map(String::as_str));
            let folders = user.module_folders().chain(of_line.map(Into::into)).collect_vec();
            for name in user.outline.used_modules.clone() {
                if !self.parts.iter().any(|part| part.outline.modules.contains(&name)) {
                    let files = folders.iter().map(|folder| folder.join(format!("{name}.mod")));
                    find(files, Origin::Module)?.into_iter().flatten().for_each(|part| self.add(part));
                }
            }
            next_for_modules += 1;
        }
        Ok(())
    }

    fn add(&mut self, part: Part) {
        if !self.parts.iter().any(|known| known.clashes_with(&part)) {
            self.parts.push(part);
        }
    }

    pub fn has_fortran(&self) -> bool {
        self.parts.iter().any(|part| !part.is_foreign() && !part.outline.is_blank)
    }

    pub fn may_have_main(&self) -> bool {
        self.parts.iter().any(|part| part.outline.has_main || part.is_foreign())
    }

    /// Those that are not here only for the sake of a `.mod`.
    pub fn named(&self) -> impl Iterator<Item = &Unit> {
        self.parts.iter().filter(|part| part.origin != Origin::Module).map(|part| &part.unit)
    }

    pub fn new_modules(&self) -> impl Iterator<Item = (&String, &Unit)> {
        let new = self.parts.iter().filter(|part| part.origin == Origin::Source);
        new.flat_map(|part| part.outline.modules.iter().map(|name| (name, &part.unit)))
    }

    pub fn link(&self, line: &Line) -> Result<Linked> {
        let mut linked = Linked { flags: self.common_flags(line)?, ..Linked::default() };
        let (common, macros_of_c) = (Options::parse(&linked.flags)?, self.macros_of_c()?);
        let mut known = HashMap::new();
        for part in &self.parts {
            let Unit { source: Saved(source), includes, .. } = &part.unit;
            let place = Place::for_unit(&part.unit, &self.here, &known);
            let renamed = |file: &SourceFile| SourceFile { name: place.of(&file.name), ..file.clone() };
            let (source, includes) = (renamed(source), includes.iter().map(|Saved(file)| renamed(file)).collect_vec());

            let own = part.unit.flags.iter().filter(|flag| Options::is_for_reading(flag));
            let own = own.map(|flag| flags::map_folder(flag.clone(), |folder| place.of(folder)));
            let own = own.chain((!place.way.is_empty()).then(|| format!("-I{}", place.way)));
            if part.is_foreign() {
                linked.flags.extend(own.filter(|flag| ["-D", "-U", "-I", "-i"].iter().any(|it| flag.starts_with(it))));
            } else {
                let lacks = [
                    ("-noacc", common.openacc && !part.options.openacc),
                    ("-nomp", common.openmp && !part.options.openmp),
                ];
                let undone = lacks.into_iter().filter(|(_, lacks)| *lacks).map(|(flag, _)| flag.into());
                let undone = undone.chain(macros_of_c.iter().map(|name| format!("-U{name}")));
                linked.flags.extend(undone.chain(own).map(|flag| Options::flag_for(&source.name, &flag)));
            }
            if part.origin == Origin::Source {
                linked.new_files.extend(includes.iter().chain([&source]).map(|file| file.name.clone()));
            }
            known.insert(source.name.clone(), None);
            for file in includes {
                if !known.contains_key(&file.name) {
                    known.insert(file.name.clone(), Some(file.contents.clone()));
                    linked.includes.push(file);
                }
            }
            linked.sources.push(source);
        }
        Ok(linked)
    }

    /// A flag that says more than how to read a source holds for the whole job.
    fn common_flags(&self, line: &Line) -> Result<Vec<String>> {
        let fortran = self.parts.iter().filter(|part| !part.is_foreign() && !part.outline.is_blank).collect_vec();
        for (one, other) in fortran.iter().tuple_windows() {
            let flag = match (&one.options, &other.options) {
                (a, b) if a.default_real != b.default_real => "-r8",
                (a, b) if a.default_integer != b.default_integer => "-i8",
                _ => continue,
            };
            let [one, other] = [one, other].map(|part| &part.unit.source.0.name);
            bail!("only one of {one} and {other} is compiled with {flag}, which must be the same for a whole program");
        }
        let of_line = line.flags.iter().filter(|flag| FOR_LINKING.iter().any(|start| flag.starts_with(start)));
        // A library that is named while compiling is not linked.
        let of_parts = fortran.iter().flat_map(|part| &part.unit.flags).filter(|flag| !flag.starts_with("-l"));
        let kept =
            of_parts.chain(of_line).filter(|flag| !Options::is_for_reading(flag) && !self.resolved.contains(flag));
        let level = fortran.iter().map(|part| part.options.optimization).max().map(|level| format!("-O{level}"));
        // The last counts where two disagree, so a flag that is repeated keeps its last place.
        let mut flags = kept.rev().unique().cloned().collect_vec();
        flags.reverse();
        Ok(flags.into_iter().chain(level).collect())
    }

    /// All C sources of a job share their macros.
    fn macros_of_c(&self) -> Result<Vec<&str>> {
        let mut first = BTreeMap::new();
        for part in self.parts.iter().filter(|part| part.is_foreign()) {
            for (name, value) in part.options.defines.iter().rev().unique_by(|(name, _)| name) {
                let (earlier, source) = *first.entry(name.as_str()).or_insert((value, &part.unit.source.0.name));
                if earlier != value {
                    let other = &part.unit.source.0.name;
                    bail!(
                        "{source} and {other} are compiled with different values of {name}, which C sources must share"
                    );
                }
            }
        }
        for (part, (name, (value, source))) in
            self.parts.iter().filter(|part| part.is_foreign()).cartesian_product(&first)
        {
            let (has_it, other) = (part.options.defines.iter().any(|(own, _)| own == name), &part.unit.source.0.name);
            if value.is_some() && !has_it && name.split('(').take(1).any(|name| part.mentions(name)) {
                bail!("{source} is compiled with -D{name} and {other} without, but C sources share their macros");
            }
        }
        let names: HashSet<_> = first.into_keys().filter_map(|name| name.split('(').next()).collect();
        Ok(names.into_iter().sorted().collect())
    }
}

/// How a unit's names are changed for the job.
struct Place {
    /// To where it was compiled, with a final slash.
    way: String,
    /// Stands before an absolute name.
    root: String,
}

impl Place {
    /// One source may be compiled twice, and an include may change between two, so names get `./` until they are free.
    /// `known` has the contents of the includes so far, and nothing for the sources.
    fn for_unit(unit: &Unit, here: &Path, known: &HashMap<String, Option<Vec<u8>>>) -> Self {
        let way = pathdiff::diff_paths(&unit.folder, here).unwrap_or_else(|| unit.folder.clone());
        let mut place = Self { way: portable(&way.join("").to_string_lossy()), root: String::new() };
        let is_taken = |place: &Self| {
            let differs = |Saved(file): &Saved| {
                known.get(&place.of(&file.name)).is_some_and(|it| it.as_ref().is_some_and(|it| *it != file.contents))
            };
            known.contains_key(&place.of(&unit.source.0.name)) || unit.includes.iter().any(differs)
        };
        while is_taken(&place) {
            place = Self { way: place.way + "./", root: place.root + "/." };
        }
        place
    }

    fn of(&self, name: &str) -> String {
        format!("{}{name}", if name.starts_with('/') { &self.root } else { &self.way })
    }
}
