//! Checks host code against the device's rules, and rewrites what gfortran cannot compile as it is.
//!
//! gfortran may hold a device address, but must never touch what is behind it. So each statement
//! that would becomes calls to the module `cufo_runtime`, and everything else is left alone.

mod acc;
mod allocate;
mod assign;
mod call;
mod declare;
mod deep;
mod edits;
mod expr;
mod generics;
mod habits;
mod initial;
mod launch;
mod omp;
mod reduce;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::declare::accessor_name;
pub use self::edits::Edits;
use crate::lower::Device;
use crate::problem::{Problem, Result};
use crate::sema::{Expr, ProcedureId, Program, RecordId, ScopeId, SymbolId, Type};
use crate::source::{Cooked, Line, Span};
use crate::syntax::ast::{self, Arm, Construct, Head, LoopControl, Name, Stmt, StmtKind, Unit};
use crate::{Library, manifest};

/// What rewriting leaves behind.
#[derive(Default)]
pub struct Host {
    pub edits: Edits,
    pub sites: Vec<manifest::Site>,
    pub mentions: Vec<manifest::Mention>,
    pub openacc: bool,
    pub openacc_on_host: bool,
    /// The first call of each procedure that no source defines, for the linker's complaints.
    pub undefined: FxHashMap<Name, Span>,
    pub libraries: BTreeSet<Library>,
    /// The procedures that have left their generics, each with the scope that now names it.
    aliases: FxHashMap<ProcedureId, ScopeId>,
    /// Those of them that a type's generic binding had, with its name.
    twins: FxHashSet<(Name, ProcedureId)>,
    /// The modules that gfortran knows under another name.
    renamed: FxHashSet<Name>,
    /// The types that go to C without being `bind(C)`.
    c_types: FxHashSet<RecordId>,
    /// For each scope, the line before which a declaration can be added.
    declaring: FxHashMap<ScopeId, Span>,
    /// The variables that have been given `target`.
    targets: FxHashSet<SymbolId>,
    /// The scopes that hold device data by a `declare`, each with the line before which it lets go.
    endings: Vec<(ScopeId, Span)>,
}

impl Host {
    pub fn new(program: &Program) -> Self {
        let mut host =
            Self { renamed: program.clashing_modules(), c_types: program.unbound_c_types(), ..Self::default() };
        host.openacc = program.options.openacc || program.options.stdpar;
        host.openacc_on_host = program.options.openacc_on_host();
        // A name that is declared again gives way to one that nothing uses.
        program.redundant.iter().for_each(|&span| host.edits.replace(span, format!("cufo_again_{}", span.lo)));
        host
    }

    /// A `c_devptr` is a `c_ptr`, and gfortran must know it by that name alone: once a module has renamed
    /// that type, gfortran finds `c_ptr` ambiguous in programs that reach it by two ways.
    pub fn merge_pointer_types<'l>(&mut self, cooked: &Cooked, lines: impl Iterator<Item = &'l Line>) {
        for span in crate::syntax::names_ending(cooked, lines, "_devptr") {
            match cooked.text(span).to_ascii_lowercase().as_str() {
                "c_devptr" => self.edits.replace(span, "c_ptr"),
                "c_null_devptr" => self.edits.replace(span, "c_null_ptr"),
                _ => {}
            }
        }
    }
}

/// The statements that stand for one of the user's.
#[derive(Default)]
struct Expansion {
    /// Temporaries, which need a `block` around the whole.
    declarations: Vec<String>,
    before: Vec<String>,
    /// What takes the place of the statement itself, unless it stays.
    instead: Option<Vec<String>>,
    after: Vec<String>,
}

pub struct Rewriter<'r, 'a> {
    program: &'r mut Program<'a>,
    device: &'r mut Device,
    host: &'r mut Host,
    scope: ScopeId,
    /// The statement being rewritten, and its index among the sites once it has one.
    span: Span,
    site: Option<usize>,
    /// Absent where a statement cannot become several, as in the heading of a construct.
    expansion: Option<Expansion>,
    uses_runtime: bool,
    /// Whether only pure functions may be called here.
    must_be_pure: bool,
    /// The unit's `format` statements that have an `<expression>`.
    formats: FxHashMap<ast::Label, String>,
    acc: acc::Within<'a>,
}

impl<'r, 'a> Rewriter<'r, 'a> {
    pub fn rewrite(program: &'r mut Program<'a>, device: &'r mut Device, host: &'r mut Host, unit: &'a Unit) {
        let scope = program.scope_of(unit);
        let mut rewriter = Self {
            program,
            device,
            host,
            scope,
            span: unit.span,
            site: None,
            expansion: None,
            uses_runtime: false,
            must_be_pure: false,
            formats: FxHashMap::default(),
            acc: acc::Within::default(),
        };
        rewriter.unit(unit);
        rewriter.rename(unit);
        if rewriter.uses_runtime {
            rewriter.host.edits.import(unit, "use cufo_runtime".into());
        }
    }

    fn unit(&mut self, unit: &'a Unit) {
        if !unit.header.target.runs_on_host() {
            return self.stub(unit);
        }
        let scope = self.program.scope_of(unit);
        unit.header.target_spans.iter().for_each(|&span| self.host.edits.replace(span, ""));
        self.must_be_pure = unit.header.pure;
        let mut formats = FxHashMap::default();
        self.variable_formats(&unit.body, &mut formats);
        let outer = std::mem::replace(&mut self.formats, formats);
        self.scoped(scope, &unit.body, unit.contains.unwrap_or(unit.end).line);
        self.formats = outer;
        unit.children.iter().for_each(|child| self.unit(child));
    }

    /// The statements of a scope with declarations; `end` is the line after them.
    fn scoped(&mut self, scope: ScopeId, body: &'a [Stmt], end: Span) {
        let outer = std::mem::replace(&mut self.scope, scope);
        let (specifications, actions) = body.split_at(self.program[scope].specifications);
        let start = actions.first().map_or(end, |first| first.site.line);
        self.host.declaring.insert(scope, start);
        self.purely(|rewriter| {
            rewriter.late_declarations(actions, start);
            rewriter.declarations(specifications, start)
        });
        let declared = self.enter_declarations(body, start, end);
        self.block(actions);
        self.leave_declarations(declared);
        self.scope = outer;
    }

    fn block(&mut self, body: &'a [Stmt]) {
        for (position, stmt) in body.iter().enumerate() {
            self.begin(stmt.site.span);
            let whole = match &stmt.kind {
                StmtKind::Construct(_) if self.is_offloaded(stmt) => Some(self.compute(stmt)),
                StmtKind::Construct(construct) => {
                    self.construct(construct, stmt.extent());
                    continue;
                }
                StmtKind::Acc(construct) => Some(self.directive(stmt, construct)),
                StmtKind::Omp(directive) => Some(self.omp(stmt, directive, body.get(position + 1))),
                _ => None,
            };
            if let Some(rewritten) = whole {
                self.program.problems.note(rewritten);
                continue;
            }
            let rewritten = self.expanded(stmt);
            if let Some(statements) = self.program.problems.note(rewritten).flatten() {
                let label = match &stmt.kind {
                    StmtKind::CufKernel(_, nest) => nest.site.label,
                    _ => stmt.site.label,
                };
                let label = label.map(|label| format!("{label} continue"));
                self.host.edits.replace(stmt.extent(), itertools::join(label.into_iter().chain(statements), "\n"));
            }
        }
    }

    fn purely<T>(&mut self, rewrite: impl FnOnce(&mut Self) -> T) -> T {
        let was = std::mem::replace(&mut self.must_be_pure, true);
        let result = rewrite(self);
        self.must_be_pure = was;
        result
    }

    fn begin(&mut self, span: Span) {
        (self.span, self.site, self.expansion) = (span, None, None);
    }

    /// The statements that replace `stmt`, if small edits within it are not enough.
    fn expanded(&mut self, stmt: &'a Stmt) -> Result<Option<Vec<String>>> {
        if let StmtKind::Guarded(Head::If(condition), inner) = &stmt.kind {
            self.expansion = None;
            let condition = self.condition(condition)?;
            let inner = self.expanded(inner)?;
            return Ok(inner.map(|inner| guarded(&condition, inner)));
        }
        self.expansion = Some(Expansion::default());
        self.statement(stmt)?;
        let Expansion { declarations, before, instead, after } = self.expansion.take().unwrap_or_default();
        if instead.is_none() && before.is_empty() && after.is_empty() {
            return Ok(None);
        }
        let statements = [before, instead.unwrap_or_else(|| vec![self.render(stmt.site.span)]), after].concat();
        Ok(Some(in_block(declarations, statements)))
    }

    fn statement(&mut self, stmt: &'a Stmt) -> Result<()> {
        let span = stmt.site.span;
        let ending = self.before_return().filter(|_| matches!(stmt.kind, StmtKind::Return(_)));
        self.expansion.get_or_insert_default().before.extend(ending);
        let instead = match &stmt.kind {
            StmtKind::Assign(target, value) => self.assign(target, value)?,
            StmtKind::Call { callee, chevrons: Some(chevrons), args } => {
                Some(self.launch(callee, chevrons, args, span)?)
            }
            StmtKind::CufKernel(directive, nest) => Some(self.kernel_loop(directive, nest, span)?),
            StmtKind::Allocate { ty, objects, options } => self.allocate(ty.as_ref(), objects, options)?,
            _ => return self.check(stmt).map(drop),
        };
        let after = match &stmt.kind {
            StmtKind::Assign(target, _) => self.after_allocation([target], false),
            StmtKind::Allocate { objects, .. } => self.after_allocation(objects, true),
            _ => Vec::new(),
        };
        let expansion = self.expansion.get_or_insert_default();
        expansion.instead = instead;
        expansion.after.extend(after);
        Ok(())
    }

    /// A statement that stays, with edits to its expressions at most.
    fn check(&mut self, stmt: &'a Stmt) -> Result<()> {
        match &stmt.kind {
            StmtKind::Call { callee, args, .. } => {
                let call = self.program.subroutine(self.scope, callee, args, stmt.site.span)?;
                self.subroutine(&call).map(|()| self.any_seed(callee, args))
            }
            StmtKind::PointerAssign(pointer, target) => self.pointer_assignment(pointer, target),
            StmtKind::Deallocate { objects, .. } | StmtKind::Nullify(objects) => {
                self.program.exprs(self.scope, objects)?.iter().try_for_each(|object| self.designator(object))
            }
            StmtKind::ComputedGoto(_, value) | StmtKind::ArithmeticIf(value, _) | StmtKind::Return(Some(value)) => {
                self.operand(value).map(drop)
            }
            StmtKind::Host { keyword, controls, items } => {
                let place = format!("`{keyword}`");
                let operands =
                    self.program.exprs(self.scope, controls.iter().map(|control| &control.value).chain(items))?;
                operands.iter().try_for_each(|operand| self.host_only(operand, &place))?;
                self.input_output(keyword, controls, &operands[controls.len()..])
            }
            StmtKind::Spec(ast::Spec::Data(sets)) if self.sets_device_data(sets) => Err(Problem::unsupported(
                stmt.site.span,
                "a `data` statement for device data, among executable statements,",
            )),
            StmtKind::Guarded(head, inner) => self.masked(head, std::slice::from_ref(inner)),
            _ => Ok(()),
        }
    }

    /// A `where` or `forall`, whose assignments cannot become calls.
    fn masked(&mut self, head: &'a Head, body: &'a [Stmt]) -> Result<()> {
        let (outer, mut operands) = (self.scope, Vec::new());
        self.expansion = None;
        match head {
            Head::Where(mask) | Head::ElseWhere(Some(mask)) => operands.push(mask),
            Head::Forall(header) => {
                self.scope = self.program.concurrent_scope(outer, header)?;
                operands.extend(header.counters.iter().flat_map(ast::Counter::bounds).chain(&header.mask));
            }
            _ => {}
        }
        let mut checked = Ok(());
        for stmt in body {
            match &stmt.kind {
                StmtKind::Assign(target, value) => operands.extend([target, value]),
                StmtKind::Guarded(head, inner) => checked = checked.and(self.masked(head, std::slice::from_ref(inner))),
                StmtKind::Construct(inner) => {
                    checked = checked.and(inner.arms.iter().try_for_each(|arm| self.masked(&arm.head, &arm.body)))
                }
                _ => {}
            }
        }
        let operands = self.program.exprs(self.scope, operands);
        self.scope = outer;
        let operands = operands?;
        checked.and(
            self.purely(|it| {
                operands.iter().try_for_each(|operand| it.host_only(operand, "a host `where` or `forall`"))
            }),
        )
    }

    fn construct(&mut self, construct: &'a Construct, extent: Span) {
        let outer = self.scope;
        let mut selector = None;
        for arm in &construct.arms {
            self.begin(arm.site.span);
            let heading = self.heading(arm, &mut selector);
            let failed = self.program.problems.note(heading).is_none();
            match &arm.head {
                // Without its names, the body would only give more errors.
                Head::Associate(_) | Head::Guard(_) if failed => {}
                Head::Where(_) | Head::ElseWhere(_) | Head::Forall(_) => {}
                Head::Block => {
                    let scope = self.program.block_scope(outer, &arm.body);
                    self.scoped(scope, &arm.body, construct.end.map_or(extent, |end| end.line));
                }
                Head::Do(_, LoopControl::Concurrent(_)) => self.purely(|rewriter| rewriter.block(&arm.body)),
                _ => self.block(&arm.body),
            }
            self.scope = outer;
        }
        // A loop that ended on a statement which is now several needs an `end do` instead.
        if let (Head::Do(Some((_, label)), _), None) = (&construct.arms[0].head, construct.end)
            && self.host.edits.covers(Span { lo: extent.hi - 1, hi: extent.hi })
        {
            self.host.edits.replace(*label, " ");
            let name = construct.name.as_ref().map_or("", |name| &name.name);
            self.host.edits.insert_after(extent, [format!("end do {name}")]);
        }
        self.typed_indices(&construct.arms[0], extent);
    }

    /// Checks the heading of an arm and enters its scope. `selector` carries a `select type` to its guards.
    fn heading(&mut self, arm: &'a Arm, selector: &mut Option<(ast::Ident, Expr)>) -> Result<()> {
        let mut operands = Vec::new();
        match &arm.head {
            Head::If(test) | Head::ElseIf(test) | Head::Do(_, LoopControl::While(test)) => {
                self.condition(test).map(drop)?
            }
            Head::SelectCase(value) => operands.push(value),
            Head::Case(values) => operands.extend(values),
            Head::Do(_, LoopControl::Counted(counter)) => {
                let variable = self.program.name(self.scope, &counter.variable)?;
                self.host_only(&variable, "a host loop")?;
                operands.extend(counter.bounds());
            }
            Head::Do(_, LoopControl::Concurrent(header)) => {
                self.scope = self.program.concurrent_scope(self.scope, header)?;
                self.locality(header, &arm.body)?;
                operands.extend(header.counters.iter().flat_map(ast::Counter::bounds).chain(&header.mask));
            }
            Head::Where(_) | Head::ElseWhere(_) | Head::Forall(_) => return self.masked(&arm.head, &arm.body),
            Head::Associate(names) => {
                let inner = self.program.new_scope(Some(self.scope));
                for (name, selector) in names {
                    let selector = self.selector(selector)?;
                    self.program.associate(inner, name, selector);
                }
                self.scope = inner;
            }
            Head::SelectType(name, value) => {
                let own = if let ast::ExprKind::Name(name) = &value.kind { Some(name) } else { None };
                *selector = name.as_ref().or(own).cloned().zip(Some(self.selector(value)?));
            }
            Head::Guard(spec) => {
                let Some((name, mut selector)) = selector.clone() else { return Ok(()) };
                if let Some(spec) = spec {
                    selector.ty = self.program.type_of(self.scope, spec)?;
                }
                self.scope = self.program.new_scope(Some(self.scope));
                self.program.associate(self.scope, &name, selector);
            }
            Head::Else | Head::Block | Head::Do(_, LoopControl::Forever) => {}
        }
        operands.into_iter().try_for_each(|operand| self.operand(operand).map(drop))
    }

    fn selector(&mut self, syntax: &ast::Expr) -> Result<Expr> {
        let selector = self.program.expr(self.scope, syntax)?;
        if self.is_device(&selector) { self.designator(&selector) } else { self.evaluate(&selector).map(drop) }?;
        Ok(selector)
    }

    fn pointer_assignment(&mut self, pointer: &ast::Expr, target: &ast::Expr) -> Result<()> {
        let (pointer, target) = (self.program.expr(self.scope, pointer)?, self.program.expr(self.scope, target)?);
        if self.program.is_variable(&target)
            && pointer.ty != Type::Unknown
            && self.is_device(&pointer) != self.is_device(&target)
            && self.program.space(&target) != ast::Space::Managed
        {
            return Err(Problem::device(
                target.span,
                "a pointer and its target must both be device data, or both host data",
            ));
        }
        self.designator(&pointer)?;
        if target.root().is_some() { self.designator(&target) } else { self.evaluate(&target).map(drop) }
    }

    fn text(&self, span: Span) -> &'a str {
        self.program.cooked.text(span)
    }

    fn render(&self, span: Span) -> String {
        self.host.edits.render(self.program.cooked, span)
    }

    /// The runtime's procedure of this name for data of a type. `type(*)` refuses types with bindings.
    fn routine(&self, name: &str, ty: Type) -> String {
        if self.program.has_bindings(ty) { format!("{name}_object") } else { name.into() }
    }

    /// The index by which the runtime knows the current statement.
    fn site(&mut self) -> usize {
        self.uses_runtime = true;
        *self.site.get_or_insert_with(|| {
            let unit = self.program[self.program.unit_scope(self.scope)].unit;
            let procedure = unit.map(|unit| unit.header.name.name.to_string()).unwrap_or_default();
            self.host.sites.push(manifest::Site { procedure, location: self.program.cooked.locate(self.span) });
            self.host.sites.len() - 1
        })
    }
}

impl Edits {
    /// Adds a `use` statement at the top of a unit.
    fn import(&mut self, unit: &Unit, statement: String) {
        match unit.header_site {
            Some(header) => self.insert_after(header.line, [statement]),
            None => self.insert_first(unit.span, statement),
        }
    }
}

fn guarded(condition: &str, statements: Vec<String>) -> Vec<String> {
    [vec![format!("if ({condition}) then")], statements, vec!["end if".into()]].concat()
}

fn in_block(declarations: Vec<String>, statements: Vec<String>) -> Vec<String> {
    if declarations.is_empty() {
        return statements;
    }
    [vec!["block".into()], declarations, statements, vec!["end block".into()]].concat()
}

/// `(:,:)` for this rank, or nothing for a scalar.
fn deferred_shape(rank: usize) -> String {
    if rank == 0 { String::new() } else { format!("({})", vec![":"; rank].join(",")) }
}
