//! From device procedures and directive loops to the IR, checking the device's rules on the way.

mod acc;
mod array;
mod assign;
mod call;
mod data;
mod declare;
mod expr;
mod fold;
mod gather;
mod heap;
mod inquiry;
mod intrinsic;
mod launch;
mod linkage;
mod masked;
mod output;
mod pointer;
mod privates;
mod record;
mod region;
mod stmt;
mod text;
mod threads;
mod transform;

use rustc_hash::FxHashMap;

use self::acc::Directed;
pub use self::acc::{Arm, Plan, Region, Scalar, Step, Used};
pub use self::fold::Fold;
use self::region::Capture;
use crate::ir::{self, LabelId, Storage, VarId};
use crate::problem::{Problem, Result};
use crate::sema::{Class, Flags, ProcedureId, Program, RecordId, ScopeId, SymbolId};
use crate::source::Span;
use crate::syntax::acc::Key;
use crate::syntax::ast::{self, Space, Target};

/// The device code so far, and what in it stands for what in the program.
#[derive(Default)]
pub struct Device {
    pub module: ir::Module,
    procedures: FxHashMap<ProcedureId, usize>,
    globals: FxHashMap<SymbolId, usize>,
    constants: FxHashMap<SymbolId, usize>,
    /// The types whose components are being looked at, which may point to them in turn.
    open_records: Vec<RecordId>,
    /// The kernels that fold an array of a type.
    folds: Vec<(Fold, ir::Type, usize)>,
    forms: crate::schedule::Forms,
}

impl Device {
    /// Lowers every procedure of the user's that runs on the device, used or not.
    pub fn lower(program: &mut Program) -> Self {
        let mut device = Self::default();
        let on_device = |&id: &ProcedureId| {
            !program[id].interface && program[id].target() != Target::Host && !program[program[id].scope].builtin
        };
        let ids: Vec<_> = program.procedure_ids().filter(on_device).collect();
        device.procedures = ids.iter().enumerate().map(|(index, &id)| (id, index)).collect();
        device.module.procedures.resize_with(ids.len(), Default::default);
        for (index, id) in ids.into_iter().enumerate() {
            device.module.procedures[index] = Lowerer::new(program, &mut device, id.into()).procedure(id);
        }
        device.settle(program, 0);
        device
    }

    /// Works out the effects of the procedures from `first` on, and checks the rules that depend on them.
    fn settle(&mut self, program: &mut Program, first: usize) {
        // After an error the calls may not match their procedures.
        if program.problems.has_errors() {
            return;
        }
        self.module.settle(first);
        for procedure in &self.module.procedures[first..] {
            for ir::Variable { name, span, .. } in
                procedure.variables.iter().filter(|it| it.written && it.initial.is_some())
            {
                let message = format!("`{name}` is changed, and having an initial value it would outlive the call");
                program.problems.push(Problem::device(*span, message).hint("set it by an assignment instead"));
            }
            if matches!(procedure.linkage, ir::Linkage::Exported(_))
                && self.module.all_parameters(procedure).count() > procedure.parameters.len()
            {
                program.problems.push(Problem::unsupported(
                    procedure.span,
                    "module data in a device procedure that CUDA C may call",
                ));
            }
            let is_the_hosts = |it: &&ir::Variable| {
                matches!(it.storage, Storage::Global(_)) || (procedure.is_kernel && it.storage == Storage::Reference)
            };
            for ir::Variable { name, span, .. } in
                procedure.variables.iter().filter(is_the_hosts).filter(|it| it.rebound)
            {
                let message =
                    format!("the host keeps track of `{name}`, so device code cannot allocate, free or redirect it");
                program.problems.push(Problem::device(*span, message).hint("use a local variable or a component"));
            }
        }
    }

    /// The index of a new global that is only there for its accessor, which runs before the program.
    pub fn at_start(&mut self, name: &str) -> usize {
        self.module.globals.push(ir::Global {
            name: name.into(),
            ty: ir::Type::Unknown,
            storage: ir::GlobalStorage::Fixed,
        });
        self.module.globals.len() - 1
    }

    /// Where a component lies within its type, if device code can have that type.
    pub fn offset(
        &mut self,
        program: &mut Program,
        scope: ScopeId,
        record: RecordId,
        component: SymbolId,
    ) -> Option<usize> {
        let mut lowerer = Lowerer::new(program, self, Subject::Region(scope));
        lowerer.record(record, Span::default()).ok()?;
        let member = lowerer.member(ir::Expr::new(ir::ExprKind::Absent, ir::Type::Record(record)), record, component);
        let path = std::iter::successors(Some(&member), |part| part.base());
        path.filter_map(|part| {
            if let ir::ExprKind::Member(object, at) = &part.kind {
                Some(self.module.offset(object.ty, *at))
            } else {
                None
            }
        })
        .sum()
    }

    /// The index of a module's variable among the globals.
    pub fn global(&mut self, program: &Program, id: SymbolId) -> usize {
        *self.globals.entry(id).or_insert_with(|| {
            let symbol = &program[id];
            let length =
                || symbol.constant_bounds().map_or(0, |bounds| bounds.into_iter().map(crate::sema::extent).product());
            let storage = match symbol.space {
                space if symbol.is_dynamic() || !space.is_reachable() => ir::GlobalStorage::Dynamic,
                Space::Constant => ir::GlobalStorage::Constant(length()),
                _ => ir::GlobalStorage::Fixed,
            };
            self.module.globals.push(ir::Global {
                name: program.spelling(id).into(),
                ty: symbol.length.map_or(symbol.ty, ir::Type::Text),
                storage,
            });
            self.module.globals.len() - 1
        })
    }
}

/// What stands for the value of a subroutine whose statements have been emitted.
fn nothing() -> ir::Expr {
    ir::Expr::new(ir::ExprKind::Absent, ir::Type::Unknown)
}

/// A construct that `exit` or `cycle` may name.
struct Enclosing {
    name: Option<ast::Name>,
    is_loop: bool,
    is_parallel: bool,
    exit: Option<LabelId>,
    cycle: Option<LabelId>,
}

/// What is being lowered.
enum Subject {
    Procedure(ProcedureId),
    /// A loop nest in host code, from this scope.
    Region(ScopeId),
}

impl From<ProcedureId> for Subject {
    fn from(id: ProcedureId) -> Self {
        Self::Procedure(id)
    }
}

/// Lowers one procedure or loop nest.
struct Lowerer<'l, 'a> {
    program: &'l mut Program<'a>,
    device: &'l mut Device,
    /// The outermost scope of the code being lowered, and the current one.
    home: ScopeId,
    scope: ScopeId,
    procedure: ir::Procedure,
    /// What each name stands for: a variable, or an associate name's selector.
    meanings: FxHashMap<SymbolId, ir::Expr>,
    /// The host data that a loop nest uses; absent in a procedure.
    captures: Option<Vec<(Capture, VarId)>>,
    acc: Option<Directed<'l, 'a>>,
    /// The variables that stand for module data, each with its first use.
    module_uses: Vec<(VarId, Span)>,
    /// The list of statements being built, and the Fortran statement being lowered.
    output: Vec<ir::Stmt>,
    span: Span,
    enclosing: Vec<Enclosing>,
    /// The labels that a jump from here can reach.
    labels: Vec<(ast::Label, LabelId)>,
    /// Whether an array expression is being lowered for use inside a loop over its elements.
    elementwise: bool,
    /// The names whose bounds or definitions are being lowered, to catch one that needs itself.
    pending: Vec<SymbolId>,
    /// The variables in the subscripts of what a loop nest captures, which the host evaluates.
    host_subscripts: Vec<(SymbolId, Span)>,
    /// Whether every subscript is to be evaluated at once, because a call may change its variables.
    freezing: bool,
    /// The array expressions whose values are already in temporaries, as seen from the list being built.
    evaluated: Vec<(Span, ir::Expr)>,
}

impl<'l, 'a> Lowerer<'l, 'a> {
    fn new(program: &'l mut Program<'a>, device: &'l mut Device, subject: Subject) -> Self {
        let (home, captures) = match subject {
            Subject::Procedure(id) => (program[id].scope, None),
            Subject::Region(parent) => {
                let scope = program.new_scope(Some(parent));
                program[scope].on_device = true;
                (scope, Some(Vec::new()))
            }
        };
        Self {
            program,
            device,
            home,
            scope: home,
            procedure: ir::Procedure::default(),
            meanings: FxHashMap::default(),
            captures,
            acc: None,
            module_uses: Vec::new(),
            output: Vec::new(),
            span: Span::default(),
            enclosing: Vec::new(),
            labels: Vec::new(),
            elementwise: false,
            pending: Vec::new(),
            host_subscripts: Vec::new(),
            freezing: false,
            evaluated: Vec::new(),
        }
    }

    fn procedure(mut self, id: ProcedureId) -> ir::Procedure {
        let unit = self.program[id].unit;
        self.span = unit.header_site.unwrap_or(unit.end).line;
        self.procedure.name = self.program.cooked.text(unit.header.name.span).into();
        self.procedure.span = self.span;
        self.procedure.is_kernel = unit.header.target.is_kernel();
        if unit.header.target == Target::Host {
            let levels = [Key::Gang, Key::Worker, Key::Vector];
            self.acc = Some(Directed::Routine);
            self.procedure.has_lanes =
                self.program.routine(id).is_some_and(|it| levels.into_iter().any(|level| it.has(level)));
        } else {
            let header = self.header(id);
            self.program.problems.note(header);
        }
        for dummy in self.program[id].dummies.clone() {
            let variable = self.declare(dummy);
            self.procedure.parameters.extend(self.program.problems.note(variable));
        }
        if let Some(result) = self.program[id].result {
            let variable = self.declare(result);
            match self.program.problems.note(variable) {
                // An array result is the caller's data, and comes after the dummies.
                Some(array) if self.procedure.variables[array].storage == Storage::Reference => {
                    self.procedure.parameters.push(array)
                }
                scalar => self.procedure.result = scalar,
            }
        }
        if self.program[id].interface {
            self.output.clear();
            return self.procedure;
        }
        self.declare_locals();
        let specifications = self.program[self.home].specifications;
        let prologue = std::mem::take(&mut self.output);
        let body = self.block(&unit.body[specifications..], unit.end.label);
        self.procedure.body = [prologue, body, self.last_comments(unit.end.line).collect()].concat();
        self.procedure.notes = unit.body[..specifications].iter().flat_map(|stmt| self.notes(stmt.site.line)).collect();
        self.export(id);
        self.check_launches();
        self.procedure
    }

    /// The comments of a declaration. One beside it is told which variables it is about.
    fn notes(&self, line: Span) -> impl Iterator<Item = String> {
        let note = move |comment: &ir::Comment| {
            let declared = self.procedure.variables.iter().filter(|it| (line.lo..line.hi).contains(&it.span.lo));
            match itertools::join(declared.map(|it| &it.name), ", ") {
                names if comment.is_beside && !names.is_empty() => format!("{names}: {}", comment.text),
                _ => comment.text.clone(),
            }
        };
        self.program.cooked.comments(line).map(note)
    }

    fn header(&mut self, id: ProcedureId) -> Result<()> {
        let unit = self.program[id].unit;
        let (header, name) = (&unit.header, unit.header.name.span);
        let parent = self.program[self.home].parent.and_then(|parent| self.program[parent].unit);
        if !self.program[id].interface
            && parent
                .is_some_and(|parent| !matches!(parent.header.kind, ast::UnitKind::Module | ast::UnitKind::Submodule))
        {
            return Err(
                Problem::device(name, "device code cannot be an internal procedure").hint("move it into a module")
            );
        }
        if let Some(contains) = unit.contains.filter(|_| !unit.children.is_empty()) {
            return Err(Problem::device(contains.span, "device code cannot contain internal procedures"));
        }
        if header.target.is_kernel() && header.kind != ast::UnitKind::Subroutine {
            return Err(Problem::device(name, "a kernel must be a subroutine"));
        }
        self.procedure.cooperative = header.target == Target::GridGlobal;
        self.cluster(&header.cluster_dims)?;
        for bound in &header.launch_bounds {
            let value = self.program.expr(self.scope, bound)?.integer().filter(|value| (1..=1024).contains(value));
            let value =
                value.ok_or_else(|| Problem::typing(bound.span, "a launch bound must be a constant from 1 to 1024"))?;
            self.procedure.launch_bounds.push(value);
        }
        self.procedure.launch_bounds.truncate(2);
        Ok(())
    }

    fn cluster(&mut self, sizes: &[ast::Expr]) -> Result<()> {
        let Some(first) = sizes.first() else { return Ok(()) };
        let mut cluster = [1; 3];
        for (slot, size) in cluster.iter_mut().zip(sizes) {
            *slot = self.analyse(size)?.integer().filter(|size| (1..=8).contains(size)).unwrap_or(0) as u32;
        }
        if sizes.len() > 3 || !(1..=8).contains(&cluster.iter().product::<u32>()) {
            return Err(Problem::typing(
                first.span,
                "a cluster has up to three constant sizes, and 1 to 8 blocks in all",
            ));
        }
        self.procedure.cluster = Some(cluster);
        self.needs_target(90, "`cluster_dims`", first.span)
    }

    /// Refuses a feature that one of the job's targets lacks.
    fn needs_target(&self, least: u32, feature: &str, span: Span) -> Result<()> {
        match self.program.options.targets.iter().find(|&&target| target < least) {
            Some(target) => Err(Problem::device(
                span,
                format!("{feature} needs sm_{least} or later, but the target is sm_{target}"),
            )),
            None => Ok(()),
        }
    }

    /// Declares the variables of the current scope in the order in which the user did.
    fn declare_locals(&mut self) {
        for id in self.program[self.scope].symbols.clone() {
            let symbol = &self.program[id];
            let is_function = crate::sema::intrinsics::on_device(&symbol.name).is_some()
                && symbol.shape.is_none()
                && !matches!(symbol.ty, ir::Type::Record(_));
            if symbol.is_variable()
                && !symbol.has(Flags::DUMMY | Flags::RESULT)
                && !is_function
                && symbol.cray_pointer.is_none()
            {
                let variable = self.declare(id);
                self.program.problems.note(variable);
            } else if matches!(symbol.class, Class::External) && symbol.has(Flags::POINTER) {
                self.program.problems.push(Problem::unsupported(symbol.span, "a procedure pointer in device code"));
            }
        }
    }

    fn emit(&mut self, kind: ir::StmtKind) {
        self.output.push(ir::Stmt { kind, span: self.span });
    }

    /// Runs `lower` with an empty list of statements, and returns that list beside its result.
    fn collect<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Vec<ir::Stmt>, T)> {
        let (outer, span, evaluated) = (std::mem::take(&mut self.output), self.span, self.evaluated.len());
        let result = lower(self);
        self.evaluated.truncate(evaluated);
        self.span = span;
        let inner = std::mem::replace(&mut self.output, outer);
        Ok((inner, result?))
    }

    /// Emits a call of a builtin that has no value.
    fn perform(&mut self, builtin: &'static str, args: Vec<ir::Expr>) {
        self.emit(ir::StmtKind::Evaluate(ir::Expr::builtin(builtin, args, ir::Type::Unknown)));
    }

    /// Emits `body` under a condition.
    fn emit_if(&mut self, condition: ir::Expr, body: Vec<ir::Stmt>) {
        self.emit(ir::StmtKind::If(vec![ir::Branch { condition, body, span: self.span }], Vec::new()));
    }

    fn add_variable(&mut self, variable: ir::Variable) -> VarId {
        self.procedure.variables.push(variable);
        self.procedure.variables.len() - 1
    }

    fn variable(&self, id: VarId) -> ir::Expr {
        ir::Expr::new(ir::ExprKind::Variable(id), self.procedure.variables[id].ty)
    }

    fn new_scalar(&mut self, name: &str, ty: ir::Type) -> VarId {
        self.add_variable(ir::Variable::new(name, ty, Storage::Local, ir::Shape::Scalar))
    }

    /// Evaluates `value` now, into a new variable.
    fn temporary(&mut self, name: &str, value: ir::Expr) -> ir::Expr {
        let id = self.new_scalar(name, value.ty);
        self.emit(ir::StmtKind::Assign(self.variable(id), value));
        self.variable(id)
    }

    fn text(&self, span: Span) -> &'a str {
        self.program.cooked.text(span)
    }

    fn spelling(&self, span: Span) -> String {
        self.program.cooked.spelling(span)
    }
}
