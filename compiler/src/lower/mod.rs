//! From device procedures and directive loops to the IR, checking the device's rules on the way.

mod array;
mod assign;
mod call;
mod data;
mod expr;
mod flow;
mod heap;
mod intrinsic;
mod masked;
mod output;
mod privates;
mod region;
mod stmt;
mod transform;

use rustc_hash::FxHashMap;

use self::region::Capture;

use crate::ir::{self, LabelId, Storage, VarId};
use crate::problem::{Problem, Result};
use crate::sema::{Class, Flags, ProcedureId, Program, ScopeId, SymbolId};
use crate::source::Span;
use crate::syntax::ast::{self, Space, Target};

/// The device code so far, and what in it stands for what in the program.
#[derive(Default)]
pub struct Device {
    pub module: ir::Module,
    procedures: FxHashMap<ProcedureId, usize>,
    globals: FxHashMap<SymbolId, usize>,
    constants: FxHashMap<SymbolId, usize>,
    /// Strided sections that were passed on as they are: the callee, the argument's position, and where.
    strided: Vec<(usize, usize, Span)>,
}

impl Device {
    /// Lowers every procedure that runs on the device, used or not.
    pub fn lower(program: &mut Program) -> Self {
        let mut device = Self::default();
        let on_device = |&id: &ProcedureId| !program[id].interface && program[id].target() != Target::Host;
        let ids: Vec<_> = program.procedure_ids().filter(on_device).collect();
        device.procedures = ids.iter().enumerate().map(|(index, &id)| (id, index)).collect();
        for id in ids {
            let procedure = Lowerer::new(program, &mut device, id.into()).procedure(id);
            device.module.procedures.push(procedure);
        }
        device.settle(program, 0);
        device
    }

    fn settle(&mut self, program: &mut Program, first: usize) {
        // After an error the calls may not match their procedures.
        if program.problems.has_errors() {
            return;
        }
        self.module.settle(first);
        for (callee, position, span) in self.strided.drain(..) {
            let callee = &self.module.procedures[callee];
            if callee.variables[callee.parameters[position]].contiguous {
                program
                    .problems
                    .push(Problem::unsupported(span, "passing a strided section where contiguous data is needed"));
            }
        }
    }

    /// The index of a procedure in the module, if the program defines it for the device.
    pub fn procedure(&self, program: &Program, id: ProcedureId) -> Option<usize> {
        self.procedures.get(&program.definition(id)?).copied()
    }

    /// The index of a module's variable among the globals.
    pub fn global(&mut self, program: &Program, id: SymbolId) -> usize {
        *self.globals.entry(id).or_insert_with(|| {
            let symbol = &program[id];
            let length =
                || symbol.constant_bounds().map_or(0, |bounds| bounds.into_iter().map(crate::sema::extent).product());
            let storage = match symbol.space {
                _ if symbol.is_dynamic() => ir::GlobalStorage::Dynamic,
                Space::Constant => ir::GlobalStorage::Constant(length()),
                _ => ir::GlobalStorage::Fixed,
            };
            self.module.globals.push(ir::Global { name: program.spelling(id).into(), ty: symbol.ty, storage });
            self.module.globals.len() - 1
        })
    }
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
            module_uses: Vec::new(),
            output: Vec::new(),
            span: Span::default(),
            enclosing: Vec::new(),
            labels: Vec::new(),
            elementwise: false,
            pending: Vec::new(),
            host_subscripts: Vec::new(),
            freezing: false,
        }
    }

    fn procedure(mut self, id: ProcedureId) -> ir::Procedure {
        let unit = self.program[id].unit;
        self.span = unit.header_site.unwrap_or(unit.end).line;
        self.procedure.name = self.program.cooked.text(unit.header.name.span).into();
        self.procedure.span = self.span;
        self.procedure.is_kernel = unit.header.target.is_kernel();
        let header = self.header(id);
        self.program.problems.note(header);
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
        self.declare_locals();
        let specifications = self.program[self.home].specifications;
        let prologue = std::mem::take(&mut self.output);
        let body = self.block(&unit.body[specifications..], unit.end.label);
        self.procedure.body = [prologue, body].concat();
        self.procedure
    }

    fn header(&mut self, id: ProcedureId) -> Result<()> {
        let unit = self.program[id].unit;
        let (header, name) = (&unit.header, unit.header.name.span);
        let parent = self.program[self.home].parent.and_then(|parent| self.program[parent].unit);
        if parent.is_some_and(|parent| !matches!(parent.header.kind, ast::UnitKind::Module | ast::UnitKind::Submodule))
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
        if header.target == Target::GridGlobal {
            return Err(Problem::unsupported(name, "a `grid_global` kernel"));
        }
        if let Some(span) = header.cluster_dims {
            return Err(Problem::unsupported(span, "`cluster_dims`"));
        }
        for bound in &header.launch_bounds {
            let value = self.program.expr(self.scope, bound)?.integer().filter(|value| (1..=1024).contains(value));
            let value =
                value.ok_or_else(|| Problem::typing(bound.span, "a launch bound must be a constant from 1 to 1024"))?;
            self.procedure.launch_bounds.push(value);
        }
        self.procedure.launch_bounds.truncate(2);
        Ok(())
    }

    /// Declares the variables of the current scope in the order in which the user did.
    fn declare_locals(&mut self) {
        for id in self.program[self.scope].symbols.clone() {
            let symbol = &self.program[id];
            let is_function = crate::sema::intrinsics::find(&symbol.name).is_some() && symbol.shape.is_none();
            if symbol.is_variable() && !symbol.has(Flags::DUMMY | Flags::RESULT) && !is_function {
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
        let (outer, span) = (std::mem::take(&mut self.output), self.span);
        let result = lower(self);
        self.span = span;
        let inner = std::mem::replace(&mut self.output, outer);
        Ok((inner, result?))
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

    /// The text at `span` without blanks or capitals, to tell whether two expressions are written alike.
    fn spelling(&self, span: Span) -> String {
        self.text(span).replace(' ', "").to_ascii_lowercase()
    }
}
