//! Runs the phases in order and gathers what they make.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::host::{Host, Rewriter, accessor_name};
use crate::lower::Device;
use crate::manifest::{self, Checking, Manifest, Passing};
use crate::order::{compilation_order, earlier_uses, unit_uses};
use crate::problem::{Problem, Problems};
use crate::sema::{Foreign, Program};
use crate::source::{Cooked, Line, Reader};
use crate::syntax::ast::{Unit, UnitKind};
use crate::{
    Code, Diagnostic, GeneratedFile, Library, Options, Outcome, Severity, SourceFile, Translation, builtin, checks,
    cuda, ir, syntax, unroll,
};

const RUNTIME: &str = include_str!("../modules/cufo_runtime.f90");
const KNOWN: &str = include_str!("../modules/known.f90");

/// The files that `sources` include. `read` gives the contents at a path, if there is a file.
pub fn find_includes(
    sources: &[SourceFile],
    options: &Options,
    read: &mut dyn FnMut(&str) -> Option<Vec<u8>>,
) -> Vec<SourceFile> {
    let mut found: Vec<SourceFile> = Vec::new();
    let mut record = |name: &str| {
        if let Some(known) = found.iter().find(|known| known.name == name) {
            return Some(known.contents.clone());
        }
        let contents = read(name)?;
        found.push(SourceFile { name: name.into(), contents: contents.clone() });
        Some(contents)
    };
    let mut reader = Reader::new(options, &mut record);
    let by_flag = options.defines.iter().flat_map(|(_, body)| body).any(|body| may_include(body.as_bytes()))
        || options.own_flags.values().flatten().any(|flag| flag.starts_with("-D") && may_include(flag.as_bytes()));
    let including = sources.iter().filter(|source| !source.is_foreign() && (by_flag || may_include(&source.contents)));
    including.for_each(|source| drop(reader.source(source)));
    found
}

/// Whether a text has the letters of `include` in a row, whatever its encoding and its blanks.
fn may_include(text: &[u8]) -> bool {
    let letters = text.iter().filter(|byte| byte.is_ascii_alphabetic());
    let mut last_seven = letters.scan(0, |window: &mut u64, letter| {
        *window = (*window << 8 | u64::from(letter.to_ascii_lowercase())) & (u64::MAX >> 8);
        Some(*window)
    });
    last_seven.contains(&u64::from_be_bytes(*b"\0include"))
}

/// A program in which nothing is wrong.
struct Analysed<'a> {
    cooked: Cooked,
    module: ir::Module,
    host: Host,
    builtin: &'a [Builtin],
    /// Each source with its lines and units, in an order in which they can be compiled.
    files: Vec<(usize, &'a [Line], &'a [Unit])>,
    sources: &'a [&'a SourceFile],
    checking: Checking,
    /// Whether a `.cu` file is among the job's sources.
    has_cuda: bool,
}

/// Translates a whole program. `includes` are the files that [`find_includes`] found.
pub fn translate(sources: &[SourceFile], includes: &[SourceFile], options: &Options) -> Outcome {
    front_end(sources, includes, options, print)
}

/// Gives the diagnostics of [`translate`], and in place of the translation only the libraries that it calls.
pub fn check(sources: &[SourceFile], includes: &[SourceFile], options: &Options) -> Outcome<Vec<Library>> {
    front_end(sources, includes, options, |analysed| analysed.host.libraries.into_iter().collect())
}

fn front_end<T>(
    sources: &[SourceFile],
    includes: &[SourceFile],
    options: &Options,
    finish: fn(Analysed) -> T,
) -> Outcome<T> {
    let mut read =
        |name: &str| includes.iter().chain(sources).find(|file| file.name == name).map(|file| file.contents.clone());
    let mut reader = Reader::new(options, &mut read);
    let foreign = Foreign {
        host: sources.iter().any(SourceFile::is_foreign),
        device: sources.iter().any(|source| source.name.ends_with(".cu")),
    };
    let (checking, has_cuda) = (options.checking(), foreign.device);
    let sources: Vec<_> = sources.iter().filter(|source| !source.is_foreign()).collect();
    let lines: Vec<_> = sources.iter().map(|source| reader.source(source)).collect();
    let mut diagnostics = std::mem::take(&mut reader.diagnostics);
    let failed =
        |diagnostics: &[Diagnostic]| diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error);
    if !failed(&diagnostics) && lines.iter().all(Vec::is_empty) {
        diagnostics.push(Diagnostic::error(Code::Input, "the sources hold no Fortran statements"));
    }
    if failed(&diagnostics) {
        return Outcome { diagnostics, translation: None };
    }
    let mut problems = Problems::default();
    let units: Vec<_> = lines.iter().map(|lines| syntax::parse(&reader.cooked, lines, &mut problems)).collect();
    let order = compilation_order(&units, &mut problems);
    let known = Builtin::read(&mut reader, "known", KNOWN, &mut problems);
    let builtin = builtin_modules(&mut reader, &lines, &units, &mut problems);
    let cooked = reader.cooked;
    let files: Vec<_> = order.iter().map(|&file| &*units[file]).collect();
    let (problems, analysed) =
        analyse(Program::new(&cooked, problems, options, foreign), &known.units, &builtin, &files, &lines);
    diagnostics.extend(problems.locate(&cooked));
    let files = order.iter().map(|&file| (file, &*lines[file], &*units[file])).collect();
    let translation = analysed.map(|(module, host)| {
        finish(Analysed { cooked, module, host, builtin: &builtin, files, sources: &sources, checking, has_cuda })
    });
    Outcome { diagnostics, translation }
}

fn print(Analysed { cooked, mut module, host, builtin, files, sources, checking, has_cuda }: Analysed) -> Translation {
    let mut rewritten = FxHashSet::default();
    let mut print =
        |name: String, lines: &[Line]| GeneratedFile { name, text: host.edits.print(&cooked, lines, &mut rewritten) };
    let mut modules = vec![GeneratedFile { name: "cufo_runtime.f90".into(), text: RUNTIME.into() }];
    modules.extend(builtin.iter().map(|module| print(format!("cufo_{}.f90", module.name), &module.lines)));
    let stems = stems(sources);
    let main = files.iter().find(|(.., units)| units.iter().any(is_main)).map(|&(file, ..)| file);
    let cuda_name = format!("{}.cu", stems[main.unwrap_or(0)]);
    cuda::tidy(&mut module);
    module.find_listeners();
    let checks = match checking {
        Checking::Nothing => {
            module.find_whole_reads();
            module.find_steady_data();
            Vec::new()
        }
        _ => checks::insert(&mut module, &cooked, checking, has_cuda),
    };
    let emitted = cuda::emit(&module, &cooked, &cuda_name, checking);
    Translation {
        modules,
        host: files.iter().map(|&(file, lines, _)| print(format!("{}.host.f90", stems[file]), lines)).collect(),
        host_uses: earlier_uses(files.iter().map(|&(.., units)| units)),
        manifest: Manifest {
            sites: host.sites,
            mentions: host.mentions,
            openacc: host.openacc,
            openacc_on_host: host.openacc_on_host,
            libraries: host.libraries.into_iter().collect(),
            checking,
            checks,
            ..describe(&module, &emitted, &cooked, checking)
        },
        cuda: GeneratedFile { name: cuda_name, text: emitted.text },
        header: GeneratedFile { name: cuda::HEADER_NAME.into(), text: cuda::HEADER.into() },
        has_main: main.is_some(),
        undefined: host.undefined.into_iter().map(|(name, span)| (name, cooked.locate(span))).collect(),
        rewritten,
        files: cooked.files,
    }
}

/// One of cufo's own files.
struct Builtin {
    name: &'static str,
    lines: Vec<Line>,
    units: Vec<Unit>,
}

impl Builtin {
    fn read(reader: &mut Reader, name: &'static str, text: &str, problems: &mut Problems) -> Self {
        let lines = reader.builtin(&format!("{name}.cuf"), text);
        Self { name, units: syntax::parse(&reader.cooked, &lines, problems), lines }
    }
}

/// `cudafor`, then the other built-in modules that the program needs, each after those that it uses.
fn builtin_modules(
    reader: &mut Reader,
    lines: &[Vec<Line>],
    files: &[Vec<Unit>],
    problems: &mut Problems,
) -> Vec<Builtin> {
    let mut wanted = FxHashSet::default();
    files.iter().for_each(|units| unit_uses(units, &mut |module| _ = wanted.insert(module.name.clone())));
    for unit in files.iter().flatten().filter(|unit| unit.header.kind == UnitKind::Module) {
        wanted.remove(&unit.header.name.name);
    }
    wanted.insert("cudafor".into());
    let mut modules = Vec::new();
    let words = distinct_words(lines.iter().flatten().map(|line| reader.cooked.text(line.span)));
    for module in builtin::modules().rev() {
        if wanted.contains(module.name) {
            let text = (module.text)(&|part| words.contains(part));
            let read = Builtin::read(reader, module.name, &text, problems);
            unit_uses(&read.units, &mut |module| _ = wanted.insert(module.name.clone()));
            modules.insert(0, read);
        }
    }
    modules
}

/// The names and numbers in some statements, of three characters or more: each once, in lower case, with blanks between.
fn distinct_words<'t>(statements: impl Iterator<Item = &'t str>) -> String {
    let words =
        statements.flat_map(|text| text.as_bytes().split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_'));
    let words: FxHashSet<_> = words.filter(|word| word.len() > 2).collect();
    words.into_iter().map(String::from_utf8_lossy).join(" ").to_ascii_lowercase()
}

fn is_main(unit: &Unit) -> bool {
    unit.header.kind == UnitKind::Program
}

/// Resolves names, lowers device code and rewrites host code; each step needs the one before to be sound.
fn analyse<'a>(
    mut program: Program<'a>,
    known: &'a [Unit],
    builtin: &'a [Builtin],
    files: &[&'a [Unit]],
    lines: &[Vec<Line>],
) -> (Problems, Option<(ir::Module, Host)>) {
    if program.problems.has_errors() {
        return (program.problems, None);
    }
    // The first of the known modules uses cudafor, which uses the others.
    let (device_names, standard) = known.split_at(1);
    program.declare(standard, true);
    for module in builtin {
        program.declare(&module.units, true);
        if module.name == "cudafor" {
            program.declare(device_names, true);
        }
    }
    files.iter().for_each(|units| program.declare(units, false));
    program.finish();
    if let Some(second) = files.iter().copied().flatten().filter(|unit| is_main(unit)).nth(1) {
        program.problems.push(Problem::name(second.header.name.span, "this begins a second main program"));
    }
    if program.problems.has_errors() {
        return (program.problems, None);
    }
    let (mut device, mut host) = (Device::lower(&mut program), Host::new(&program));
    let own = lines.iter().filter(|_| !program.defines_type("c_devptr"));
    host.merge_pointer_types(program.cooked, builtin.iter().map(|module| &module.lines).chain(own).flatten());
    for units in builtin.iter().map(|module| &*module.units).chain(files.iter().copied()) {
        round_up(&mut host.sites);
        round_up(&mut host.mentions);
        units.iter().for_each(|unit| Rewriter::rewrite(&mut program, &mut device, &mut host, unit));
    }
    unroll::settle(&mut device.module, program.options, &mut program.problems);
    let sound = !program.problems.has_errors();
    (program.problems, sound.then_some((device.module, host)))
}

/// Makes the next file's numbers begin at a round one. A statement more in one file then seldom changes the text of
/// those after it, which would have to be compiled again. Nothing refers to the fillers.
fn round_up<T: Clone>(numbered: &mut Vec<T>) {
    if let Some(filler) = numbered.last().cloned() {
        numbered.resize(numbered.len().next_multiple_of(32), filler);
    }
}

/// A distinct, harmless base for the names of the files made from each source.
fn stems(sources: &[&SourceFile]) -> Vec<String> {
    let mut taken = FxHashSet::default();
    let stem = |source: &&SourceFile| {
        let base = source.name.rsplit(['/', '\\']).next().unwrap_or_default();
        let base = base.rsplit_once('.').map_or(base, |(stem, _)| stem);
        let plain: String =
            base.chars().take(80).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
        let plain = if plain.starts_with(|c: char| c != '-') { plain } else { format!("source{plain}") };
        let candidates = (1..).map(|number| if number == 1 { plain.clone() } else { format!("{plain}_{number}") });
        candidates.into_iter().find(|candidate| taken.insert(candidate.to_ascii_lowercase())).unwrap_or_default()
    };
    sources.iter().map(stem).collect()
}

fn describe(module: &ir::Module, emitted: &cuda::Emitted, cooked: &Cooked, checking: Checking) -> Manifest {
    let parameter = |variable: &ir::Variable, strides_of| manifest::Parameter {
        name: variable.name.to_ascii_lowercase(),
        passing: match (variable.storage, &variable.shape) {
            (ir::Storage::Value, _) => Passing::Value,
            (ir::Storage::Loop, _) => Passing::Loop,
            (ir::Storage::Reduction, _) => Passing::Reduction,
            (_, ir::Shape::Scalar) => Passing::Scalar,
            (_, ir::Shape::Explicit(_)) => Passing::Sequence,
            (_, shape) => Passing::Array { rank: shape.rank(), contiguous: variable.contiguous },
        },
        element_bytes: module.layout(variable.ty).0,
        part_bytes: module.finest_part(variable.ty),
        strides_of,
        written: variable.written,
        present: variable.supply() == Some(ir::Supply::Present)
            || (variable.supply() == Some(ir::Supply::Travelling) && variable.storage == ir::Storage::Reference),
        copies: if let Some(ir::Supply::Copies(copies)) = variable.supply() { Some(copies) } else { None },
        global: if let ir::Storage::Global(global) = variable.storage { Some(global) } else { None },
    };
    let kernels = module.procedures.iter().zip(&emitted.entries).filter_map(|(procedure, entries)| {
        let (tuned_symbol, general_symbol) = entries.clone()?;
        Some(manifest::Kernel {
            name: procedure.name.to_ascii_lowercase(),
            location: cooked.locate(procedure.span),
            tuned_symbol,
            general_symbol,
            parameters: module
                .all_parameters(procedure)
                .map(|id| parameter(&procedure.variables[id], module.strides_of(procedure, id)))
                .collect(),
            synchronizes: procedure.synchronizes || procedure.watches_memory || checking != Checking::Nothing,
            one_trip_each: procedure.one_trip_each,
            followed_part_bytes: module.finest_followed(procedure),
            cooperative: procedure.cooperative,
            cluster: procedure.cluster,
            most_threads: procedure.launch_bounds.first().and_then(|&bound| bound.try_into().ok()),
            built: [None; 2],
        })
    });
    let globals =
        module.globals.iter().zip(&emitted.globals).enumerate().map(|(index, (global, symbol))| manifest::Global {
            name: global.name.to_ascii_lowercase(),
            storage: match global.storage {
                ir::GlobalStorage::Fixed => manifest::Storage::Fixed,
                ir::GlobalStorage::Constant(_) => manifest::Storage::Constant(symbol.clone()),
                ir::GlobalStorage::Dynamic => manifest::Storage::Dynamic,
            },
            accessor: accessor_name(index),
        });
    Manifest {
        kernels: kernels.collect(),
        globals: globals.collect(),
        relocatable: module.relocatable,
        ..Manifest::default()
    }
}
