//! Prints the IR as CUDA C++.
//!
//! Each procedure is printed once, as a template on the type of its offsets. A kernel then gets two
//! entry points around that body: the tuned one with 32-bit offsets, unit first strides and
//! `__restrict__`, and the general one with none of these.

mod call;
mod declare;
mod expr;
mod loops;
mod names;
mod scopes;
mod signature;
mod stmt;
mod tidy;
mod writer;

use std::borrow::Cow;

use std::hash::BuildHasher;

use itertools::Itertools;

use self::names::Names;
use self::scopes::{Place, Scopes};
use self::writer::Writer;
use crate::ir::{ExprKind, GlobalStorage, Linkage, Module, Procedure, Shape, Storage, Type, VarId, Variable};
use crate::manifest::Checking;
use crate::source::{Cooked, Span};

pub use self::expr::{is_mathematical, takes_values};
pub use self::tidy::tidy;

pub const HEADER_NAME: &str = "cufo.cuh";
pub const HEADER: &str = concat!(
    include_str!("header/types.cuh"),
    include_str!("header/arrays.cuh"),
    include_str!("header/checks.cuh"),
    include_str!("header/dynamic.cuh"),
    include_str!("header/text.cuh"),
    include_str!("header/loops.cuh"),
    include_str!("header/numbers.cuh"),
    include_str!("header/bits.cuh"),
    include_str!("header/atomics.cuh"),
    include_str!("header/warps.cuh"),
    include_str!("header/grids.cuh"),
    include_str!("header/reductions.cuh"),
    include_str!("header/gangs.cuh"),
    include_str!("header/random.cuh"),
);

/// A kernel's tuned entry point, and any general one.
type Entries = (String, Option<String>);

pub struct Emitted {
    pub text: String,
    /// By procedure.
    pub entries: Vec<Option<Entries>>,
    /// By global: the symbol of its storage, which matters for constant data.
    pub globals: Vec<String>,
}

/// The names that the whole file shares, each list in the order of the module's.
struct Shared<'m> {
    module: &'m Module,
    cooked: &'m Cooked,
    checking: Checking,
    procedures: Vec<String>,
    entries: Vec<Option<Entries>>,
    /// Whether each procedure is a template.
    templates: Vec<bool>,
    /// Whether one that is printed before it calls it.
    is_called_early: Vec<bool>,
    records: Vec<(String, Vec<String>)>,
    type_names: Names<'m>,
    globals: Vec<String>,
    tables: Vec<String>,
}

/// Prints one procedure.
struct Printer<'p> {
    shared: &'p Shared<'p>,
    procedure: &'p Procedure,
    scopes: Scopes,
    names: Names<'p>,
    /// The names that end with the scopes that are open, each with any variable that it is for.
    scoped: Vec<(String, Option<VarId>)>,
    /// By variable: its name, and whether one that is not declared at the top is in scope.
    variables: Vec<String>,
    is_live: Vec<bool>,
    /// By variable: the name under which its raw data arrives or is stored.
    data: Vec<String>,
    constants: Vec<(usize, String)>,
    /// The labels that something jumps to.
    labels: Vec<Option<String>>,
    out: Writer,
}

/// How the comments begin by which an edited copy is known to be of other Fortran: the one on the whole file, and
/// what follows a kernel's name in the one on its constant bounds.
pub const FINGERPRINT: &str = "// --use-cuda knows a copy of other Fortran by this: ";
pub const BUILT_FOR: &str = " is built for ";
const PREFACE: [&str; 2] = [
    "Translated from Fortran by cufo. Arrays keep Fortran's bounds and order, and `Index` is the type of their offsets.",
    "The `#line` markers make NVIDIA's tools name the lines of the Fortran.",
];
const ENTRY_POINTS: [&str; 2] = [
    "What is launched. A kernel's tuned form is for contiguous arrays that do not overlap and that 32 bits can index.",
    "A launch with any other arguments gets its general form.",
];

/// `name` is that of the file.
pub fn emit(module: &Module, cooked: &Cooked, name: &str, checking: Checking) -> Emitted {
    let mut names = Names::default();
    for procedure in &module.procedures {
        if let Linkage::Exported(symbol) | Linkage::Imported(symbol) = &procedure.linkage {
            names.reserve(symbol);
        }
    }
    let record_names = |record: &crate::ir::Record| {
        let mut members = Names::default();
        ["OwnsData", "visit_allocatables"].into_iter().for_each(|name| members.reserve(name));
        (names.claim(&record.name), record.members.iter().map(|member| members.claim(&member.name)).collect())
    };
    let records: Vec<(String, _)> = module.records.values().map(record_names).collect();
    let mut type_names = Names::default();
    records.iter().for_each(|(name, _)| type_names.reserve(name));
    let procedures = module.procedures.iter().map(|procedure| match &procedure.linkage {
        Linkage::Imported(symbol) => symbol.clone(),
        Linkage::Provided(function) => format!("::{function}"),
        _ => names.claim(&procedure.name),
    });
    let procedures: Vec<_> = procedures.collect();
    let entries = module.procedures.iter().zip(&procedures).map(|(procedure, name)| {
        let differs = module.all_parameters(procedure).any(|id| procedure.variables[id].storage != Storage::Value)
            || module.finest_followed(procedure).is_some();
        procedure.is_kernel.then(|| match &procedure.linkage {
            Linkage::Imported(symbol) => (symbol.clone(), None),
            _ => (names.claim(&format!("{name}_tuned")), differs.then(|| names.claim(&format!("{name}_general")))),
        })
    });
    let mut is_called_early = vec![false; procedures.len()];
    for (caller, procedure) in module.procedures.iter().enumerate() {
        callees(procedure).into_iter().for_each(|callee| is_called_early[callee] |= caller < callee);
    }
    let shared = Shared {
        module,
        cooked,
        checking,
        records,
        type_names,
        entries: entries.collect(),
        procedures,
        templates: templates(module),
        is_called_early,
        globals: module.globals.iter().map(|global| names.claim(&format!("{}_constant", global.name))).collect(),
        tables: module.constants.iter().map(|constant| names.claim(&format!("{}_table", constant.name))).collect(),
    };
    let mut out = Writer::default();
    PREFACE.into_iter().for_each(|text| out.comment(text));
    if checking != Checking::Nothing {
        out.line(format!("#define CUFO_CHECKED {}", checking as u8));
    }
    out.line(format!("#include \"{HEADER_NAME}\"\n\nnamespace fortran {{\n"));
    let start = out.text.len();
    shared.declarations(&mut out);
    let mut printers: Vec<_> = module.procedures.iter().map(|procedure| Printer::new(&shared, procedure)).collect();
    let mut each = |out: &mut Writer, print: &dyn Fn(&mut Printer, usize)| {
        for (index, printer) in printers.iter_mut().enumerate() {
            std::mem::swap(out, &mut printer.out);
            print(printer, index);
            std::mem::swap(out, &mut printer.out);
        }
    };
    each(&mut out, &|printer, index| printer.prototype(index));
    if out.text.len() == start {
        out.text.pop();
    }
    each(&mut out, &|printer, index| printer.definition(index));
    if module.procedures.iter().any(|it| it.has_body() && (it.is_kernel || it.linkage != Linkage::Internal)) {
        out.line("");
        out.leave_fortran(name);
        ENTRY_POINTS.into_iter().for_each(|text| out.comment(text));
    }
    each(&mut out, &|printer, index| printer.entry_points(index));
    out.line("\n}  // namespace fortran");
    let constants = module.globals.iter().zip(&shared.globals);
    let constants = constants.filter(|(global, _)| matches!(global.storage, GlobalStorage::Constant(_)));
    for (index, (_, name)) in constants.enumerate() {
        if index == 0 {
            out.line("\n// The host code that nvcc adds looks for these outside the namespace.");
        }
        out.line(format!("using fortran::{name};"));
    }
    let code = out.text.lines().map(|line| line.split("//").next().unwrap_or_default().trim());
    let code = code.filter(|line| !line.starts_with("#line")).flat_map(str::split_whitespace).collect_vec();
    out.line(format!("\n{FINGERPRINT}{:016x}", rustc_hash::FxBuildHasher.hash_one(code)));
    Emitted { text: out.text, entries: shared.entries.clone(), globals: shared.globals.clone() }
}

fn callees(procedure: &Procedure) -> Vec<usize> {
    let mut callees = Vec::new();
    procedure.each_expr(&mut |expr| {
        if let ExprKind::Call(callee, _) = expr.kind {
            callees.push(callee);
        }
    });
    callees
}

/// Which procedures depend on the type of offsets: those with arrays or loops, and their callers.
fn templates(module: &Module) -> Vec<bool> {
    let indexed = |procedure: &Procedure| {
        let mut found = procedure
            .variables
            .iter()
            .any(|it| it.shape.rank() > 0 || it.storage == Storage::Loop || it.ty == crate::ir::INDEX);
        procedure.each_expr(&mut |expr| {
            found |= expr.ty == crate::ir::INDEX
                || matches!(expr.kind, ExprKind::Described(_) | ExprKind::Target(_) | ExprKind::Section { .. })
        });
        found && procedure.has_body()
    };
    let mut templates: Vec<_> = module.procedures.iter().map(indexed).collect();
    let mut callers = vec![Vec::new(); templates.len()];
    for (caller, procedure) in module.procedures.iter().enumerate() {
        callees(procedure).into_iter().for_each(|callee| callers[callee].push(caller));
    }
    let mut pending: Vec<_> = templates.iter().positions(|&template| template).collect();
    while let Some(callee) = pending.pop() {
        pending.extend(callers[callee].iter().filter(|&&caller| !std::mem::replace(&mut templates[caller], true)));
    }
    templates
}

impl Shared<'_> {
    fn type_name(&self, ty: Type) -> Cow<'_, str> {
        Cow::Borrowed(match ty {
            crate::ir::INDEX => "Index",
            Type::Integer(1) | Type::Logical(1) => "cufo::int8",
            Type::Integer(2) | Type::Logical(2) => "short",
            Type::Integer(8) | Type::Logical(8) => "cufo::int64",
            Type::Integer(_) | Type::Boz => "int",
            Type::Logical(_) => "cufo::logical",
            Type::Real(4) => "float",
            Type::Real(_) => "double",
            Type::Complex(4) => "cufo::complex<float>",
            Type::Complex(_) => "cufo::complex<double>",
            Type::Character => "cufo::String",
            Type::Text(length) => return format!("cufo::Text<{length}>").into(),
            Type::Record(_) => &self.record(ty).0,
            Type::Unknown => "void",
        })
    }

    fn record(&self, ty: Type) -> &(String, Vec<String>) {
        let index = self.module.records.get_index_of(&ty);
        &self.records[index.expect("lowering registers each record that it uses")]
    }

    fn structure(&self, record: &crate::ir::Record, out: &mut Writer) {
        let (name, members) = self.record(record.ty);
        let mut visits = Vec::new();
        out.line(format!("struct {name} {{"));
        for (member, name) in record.members.iter().zip(members) {
            let scope = if let Type::Record(_) = member.ty { "fortran::" } else { "" };
            let ty = format!("{scope}{}", self.type_name(member.ty));
            out.line(match (member.described, member.length) {
                (Some(0), _) => format!("{ty}* {name};"),
                (Some(rank), _) => format!("cufo::Descriptor<{ty}, {rank}> {name};"),
                (_, Some(length)) => format!("{ty} {name}[{length}];"),
                (_, None) => format!("{ty} {name};"),
            });
            if member.allocatable {
                visits.push(format!("Visitor_::visit({name});"));
            } else if member.described.is_none() && self.module.record(member.ty).is_some_and(|it| it.owns_data) {
                let first = if member.length.is_some() { "" } else { "&" };
                visits.push(format!("cufo::visit_elements<Visitor_>({first}{name}, {});", member.length.unwrap_or(1)));
            }
        }
        if record.owns_data {
            out.line("using OwnsData = void;");
            out.line(format!(
                "template <class Visitor_> __device__ void visit_allocatables() {{ {} }}",
                visits.join(" ")
            ));
        }
        out.line("};");
    }

    fn declarations(&self, out: &mut Writer) {
        let members = || self.module.records.values().flat_map(|record| &record.members);
        let pointed_to = members().filter(|member| member.described.is_some() && matches!(member.ty, Type::Record(_)));
        pointed_to.map(|member| member.ty).unique().for_each(|ty| out.line(format!("struct {};", self.type_name(ty))));
        self.module.records.values().for_each(|record| self.structure(record, out));
        for (global, name) in self.module.globals.iter().zip(&self.globals) {
            if let GlobalStorage::Constant(length) = global.storage {
                out.line(format!(
                    "extern \"C\" {{ __constant__ {} {name}[{}]; }}",
                    self.type_name(global.ty),
                    length.max(1)
                ));
            }
        }
        for (constant, name) in self.module.constants.iter().zip(&self.tables) {
            if let crate::ir::Value::Array(array) = &constant.value {
                let values = array.items.iter().map(|value| self.literal(value, constant.ty)).join(", ");
                out.line(format!(
                    "__device__ const {} {name}[{}] = {{{values}}};",
                    self.type_name(constant.ty),
                    array.items.len().max(1)
                ));
            }
        }
    }
}

impl<'p> Printer<'p> {
    fn new(shared: &'p Shared<'p>, procedure: &'p Procedure) -> Self {
        let mut names = Names::within(&shared.type_names);
        callees(procedure).into_iter().for_each(|callee| names.reserve(&shared.procedures[callee]));
        for variable in &procedure.variables {
            match variable.storage {
                Storage::Global(global) => names.reserve(&shared.globals[global]),
                Storage::Table(table) => names.reserve(&shared.tables[table]),
                _ => {}
            }
        }
        let scopes = Scopes::of(shared.module, procedure);
        let lasts = |id: VarId| match scopes.places[id] {
            Place::Top => true,
            Place::Near => procedure.variables[id].span != Span::default(),
            Place::Own | Place::Nowhere => false,
        };
        let name = |(id, variable): (_, &Variable)| if lasts(id) { names.claim(&variable.name) } else { String::new() };
        let variables: Vec<_> = procedure.variables.iter().enumerate().map(name).collect();
        let (mut constants, mut labels) = (Vec::new(), vec![None; procedure.labels.len()]);
        let mut visit = |expr: &crate::ir::Expr| match expr.kind {
            ExprKind::Constant(index) if constants.iter().all(|&(known, _)| known != index) => {
                constants.push((index, names.claim(&shared.module.constants[index].name)));
            }
            _ => {}
        };
        let declared = procedure.variables.iter().zip(&scopes.places).filter(|(_, place)| **place != Place::Nowhere);
        let explicit = declared.filter(|(it, _)| matches!(it.shape, Shape::Explicit(_)));
        explicit
            .flat_map(|(it, _)| it.named_bounds.iter().flatten().flatten())
            .for_each(|bound| bound.each(&mut visit));
        procedure.each_expr(&mut visit);
        for stmt in &procedure.body {
            stmt.each(&mut |stmt| {
                if let crate::ir::StmtKind::Goto(label) = stmt.kind {
                    labels[label].get_or_insert_with(|| names.claim(&procedure.labels[label]));
                }
            });
        }
        let data = procedure.variables.iter().zip(&variables).map(|(variable, name)| match data_suffix(variable) {
            Some(suffix) if !name.is_empty() => names.claim(&format!("{name}_{suffix}")),
            _ => name.clone(),
        });
        let (data, is_live, out) = (data.collect(), vec![false; variables.len()], Writer::default());
        Self { shared, procedure, scopes, names, scoped: Vec::new(), variables, is_live, data, constants, labels, out }
    }

    /// The names that `print` claims are free again afterwards.
    fn scoped<T>(&mut self, print: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scoped.len();
        let printed = print(self);
        for (name, id) in self.scoped.drain(outer..) {
            self.names.release(&name);
            id.into_iter().for_each(|id| self.is_live[id] = false);
        }
        printed
    }

    fn claim(&mut self, wanted: &str) -> String {
        let name = self.names.claim(wanted);
        self.scoped.push((name.clone(), None));
        name
    }

    /// Names a variable for the rest of the scope. A counter over elements leaves letters to `height` loops inside it.
    fn name(&mut self, id: VarId, height: usize) {
        let variable = &self.procedure.variables[id];
        if self.scopes.places[id] == Place::Near && variable.span != Span::default() {
            return;
        }
        let is_users = |name: &str| self.procedure.variables.iter().any(|it| it.name.eq_ignore_ascii_case(name));
        let letters = ["i", "j", "k", "l", "ii", "jj", "kk", "ll"].into_iter();
        let letter = letters.filter(|name| !self.names.is_taken(name) && !is_users(name)).nth(height);
        let is_counter = variable.ty == crate::ir::INDEX && variable.name == "at";
        let name = self.names.claim(letter.filter(|_| is_counter).unwrap_or(&variable.name));
        self.scoped.push((name.clone(), Some(id)));
        self.data[id] = data_suffix(variable).map_or(name.clone(), |suffix| self.claim(&format!("{name}_{suffix}")));
        (self.variables[id], self.is_live[id]) = (name, true);
    }
}

/// What tells an array's raw data from the array, where they have two names.
fn data_suffix(variable: &Variable) -> Option<&'static str> {
    match variable.shape {
        Shape::Scalar | Shape::Deferred(_) => None,
        Shape::Assumed(_) => Some("actual"),
        Shape::Explicit(_) => Some("data"),
    }
}
