//! Prints the IR as CUDA C++.
//!
//! Each procedure is printed once, as a template on the type of its offsets. A kernel then gets two
//! entry points around that body: the tuned one with 32-bit offsets, unit first strides and
//! `__restrict__`, and the general one with none of these.

mod call;
mod expr;
mod names;
mod signature;
mod stmt;

use std::borrow::Cow;

use itertools::Itertools;

use self::names::Names;
use crate::ir::{ExprKind, GlobalStorage, Linkage, Module, Procedure, Shape, Storage, Type};
use crate::source::{Cooked, Span, marker_name};

pub use self::expr::is_mathematical;

pub const HEADER_NAME: &str = "cufo.cuh";
pub const HEADER: &str = concat!(
    include_str!("header/types.cuh"),
    include_str!("header/arrays.cuh"),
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
    procedures: Vec<String>,
    entries: Vec<Option<Entries>>,
    /// Whether each procedure is a template.
    templates: Vec<bool>,
    records: Vec<(String, Vec<String>)>,
    type_names: Names<'m>,
    globals: Vec<String>,
    tables: Vec<String>,
}

/// Lines of output, with `#line` markers wherever they fall out of step with the Fortran.
#[derive(Default)]
struct Writer {
    text: String,
    depth: usize,
    /// The file and line that the compiler will give the next line.
    next: Option<(u32, u32)>,
    /// Inside an expression, where all goes on one line.
    flat: bool,
}

impl Writer {
    fn line(&mut self, text: impl AsRef<str>) {
        let text = text.as_ref();
        if self.flat {
            return self.text.extend([text, " "]);
        }
        self.depth -= usize::from(text.starts_with('}'));
        self.text.extend([&"  ".repeat(if text.is_empty() { 0 } else { self.depth }), text, "\n"]);
        self.depth += usize::from(text.ends_with('{') && !text.starts_with("//"));
        self.next = self.next.map(|(file, line)| (file, line + 1));
    }

    fn locate(&mut self, cooked: &Cooked, span: Span) {
        let origin = cooked.origin(span);
        match self.next {
            _ if self.flat => return,
            Some(next) if next == (origin.file, origin.line) => {}
            Some((file, _)) if file == origin.file => self.text += &format!("#line {}\n", origin.line),
            _ => {
                self.text +=
                    &format!("#line {} {}\n", origin.line, marker_name(&cooked.files[origin.file as usize].name))
            }
        }
        self.next = Some((origin.file, origin.line));
    }

    fn comment(&mut self, text: &str) {
        // A backslash at the end, even as a trigraph, would swallow the next line.
        let text = text.replace(char::is_control, " ").replace("??/", "? ?/");
        if !self.flat {
            self.line(format!("// {}", text.trim_end_matches(|c: char| c == '\\' || c.is_whitespace())).trim_end());
        }
    }
}

/// Prints one procedure.
struct Printer<'p> {
    shared: &'p Shared<'p>,
    procedure: &'p Procedure,
    names: Names<'p>,
    variables: Vec<String>,
    /// By variable: the name under which its raw data arrives or is stored.
    data: Vec<String>,
    constants: Vec<(usize, String)>,
    /// The labels that something jumps to.
    labels: Vec<Option<String>>,
    out: Writer,
}

pub fn emit(module: &Module, cooked: &Cooked) -> Emitted {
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
        let differs = module.all_parameters(procedure).any(|id| procedure.variables[id].storage != Storage::Value);
        procedure.is_kernel.then(|| match &procedure.linkage {
            Linkage::Imported(symbol) => (symbol.clone(), None),
            _ => (names.claim(&format!("{name}_tuned")), differs.then(|| names.claim(&format!("{name}_general")))),
        })
    });
    let shared = Shared {
        module,
        cooked,
        records,
        type_names,
        entries: entries.collect(),
        procedures,
        templates: templates(module),
        globals: module.globals.iter().map(|global| names.claim(&format!("{}_constant", global.name))).collect(),
        tables: module.constants.iter().map(|constant| names.claim(&format!("{}_table", constant.name))).collect(),
    };
    let mut out = Writer::default();
    out.line("// Translated from Fortran by cufo.");
    out.line(format!("#include \"{HEADER_NAME}\"\n\nnamespace fortran {{\n"));
    shared.declarations(&mut out);
    let mut printers: Vec<_> = module.procedures.iter().map(|procedure| Printer::new(&shared, procedure)).collect();
    printers
        .iter()
        .enumerate()
        .filter_map(|(index, printer)| printer.prototype(index))
        .for_each(|text| out.line(text + ";"));
    for (index, printer) in printers.iter_mut().enumerate().filter(|(_, printer)| printer.procedure.has_body()) {
        out.line("");
        printer.out = out;
        printer.definition(index);
        out = std::mem::take(&mut printer.out);
    }
    out.line("\n}  // namespace fortran");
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
        let variables: Vec<_> = procedure.variables.iter().map(|variable| names.claim(&variable.name)).collect();
        let (mut constants, mut labels) = (Vec::new(), vec![None; procedure.labels.len()]);
        procedure.each_expr(&mut |expr| match expr.kind {
            ExprKind::Constant(index) if constants.iter().all(|&(known, _)| known != index) => {
                constants.push((index, names.claim(&shared.module.constants[index].name)));
            }
            _ => {}
        });
        for stmt in &procedure.body {
            stmt.each(&mut |stmt| {
                if let crate::ir::StmtKind::Goto(label) = stmt.kind {
                    labels[label].get_or_insert_with(|| names.claim(&procedure.labels[label]));
                }
            });
        }
        let data = procedure.variables.iter().zip(&variables).map(|(variable, name)| match variable.shape {
            Shape::Scalar => name.clone(),
            Shape::Deferred(_) => name.clone(),
            Shape::Assumed(_) => names.claim(&format!("{name}_actual")),
            Shape::Explicit(_) => names.claim(&format!("{name}_data")),
        });
        let data = data.collect();
        Self { shared, procedure, names, variables, data, constants, labels, out: Writer::default() }
    }
}
