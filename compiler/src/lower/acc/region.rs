//! What the clauses and the text of a compute construct say about the host's variables.

use rustc_hash::FxHashSet;

use crate::problem::{Problem, Result};
use crate::sema::{Class, Expr, ExprKind, Flags, Program, ScopeId, SymbolId};
use crate::source::Span;
use crate::syntax::acc::{Directive, Key, Kind};
use crate::syntax::ast::{self, Name, Space, Stmt, StmtKind};
use crate::syntax::walk::flatten;

pub struct Region<'a> {
    pub scope: ScopeId,
    pub kind: Kind,
    /// Absent for a `do concurrent`.
    pub directive: Option<&'a Directive>,
    pub body: &'a [Stmt],
    pub span: Span,
    /// The variables in its data clauses and in those around it.
    pub named: Vec<SymbolId>,
    /// Its private variables, each with whether it starts with the host's value.
    pub private: Vec<(SymbolId, bool)>,
    /// The names in the reductions whose results leave it.
    pub reduced: FxHashSet<Name>,
    /// The names that it may assign, and those of them that its loops count with.
    pub assigned: FxHashSet<Name>,
    pub counters: FxHashSet<Name>,
}

impl<'a> Region<'a> {
    /// `around` has the data constructs and `declare` directives that it stands in.
    pub fn new(program: &mut Program, scope: ScopeId, stmt: &'a Stmt, around: &[&Directive]) -> Result<Self> {
        let (directive, body) = match &stmt.kind {
            StmtKind::Acc(construct) => (Some(&construct.directive), &construct.body[..]),
            _ => (None, std::slice::from_ref(stmt)),
        };
        let (kind, span) = (directive.map_or(Kind::Kernels, |it| it.kind), stmt.extent());
        let (named, private, reduced, assigned, counters) = Default::default();
        let mut region = Self { scope, kind, directive, body, span, named, private, reduced, assigned, counters };
        flatten(body).into_iter().for_each(|stmt| region.note_assignments(program, stmt));
        let outermost =
            body.iter().filter_map(|stmt| if let StmtKind::Acc(it) = &stmt.kind { Some(&it.directive) } else { None });
        let reduced = outermost.chain(directive).flat_map(|it| it.args(Key::Reduction)).filter_map(ast::Expr::root);
        region.reduced = reduced.map(|name| name.name.clone()).collect();
        for (key, has_value) in [(Key::Private, false), (Key::Firstprivate, true)] {
            for arg in directive.iter().flat_map(|it| it.args(key)) {
                region.private.extend(private_variable(program, scope, arg)?.whole().map(|id| (id, has_value)));
            }
        }
        // A reduction's result comes back with its launch, which is all that a `copy` of it asks for.
        let is_result = |arg: &&ast::Expr| {
            let is_copied = directive.is_some_and(|it| it.args(Key::Copy).any(|copied| copied.span == arg.span));
            is_copied
                && arg.name().is_some_and(|it| {
                    region.reduced.contains(&it.name)
                        && program.lookup(scope, &it.name).is_some_and(|id| program[id].shape.is_none())
                })
        };
        let data = around.iter().copied().chain(directive).flat_map(Directive::data).filter(|arg| !is_result(arg));
        region.named = data.filter_map(|arg| program.lookup(scope, &arg.root()?.name)).collect();
        Ok(region)
    }

    fn note_assignments(&mut self, program: &Program, stmt: &Stmt) {
        let counters = stmt.heads().into_iter().flat_map(ast::Head::counters).map(|it| it.variable.name.clone());
        self.counters.extend(counters.clone());
        self.assigned.extend(counters);
        let mut changed = match &stmt.kind {
            StmtKind::Assign(target, _) => vec![target],
            StmtKind::Call { args, .. } => args.iter().map(|arg| &arg.value).collect(),
            _ => Vec::new(),
        };
        for expr in stmt.exprs() {
            expr.each(&mut |part| {
                let ast::ExprKind::Apply(callee, args) = &part.kind else { return };
                let may_store = |id: SymbolId| match program[id].class {
                    Class::Procedure(id) => !program[id].unit.header.pure && !program[id].unit.header.elemental,
                    _ => program[id].shape.is_none() && program.defines_external(&program[id].name),
                };
                if callee.name().and_then(|it| program.lookup(self.scope, &it.name)).is_some_and(may_store) {
                    changed.extend(args.iter().map(|arg| &arg.value));
                }
            });
        }
        self.assigned.extend(changed.into_iter().filter_map(ast::Expr::name).map(|it| it.name.clone()));
    }

    pub fn is_private(&self, id: SymbolId) -> bool {
        self.private.iter().any(|(it, _)| *it == id)
    }

    /// Whether a designator is a scalar whose value the host holds between the construct's launches.
    pub fn travels(&self, program: &Program, expr: &Expr) -> bool {
        let (ExprKind::Variable(id), true) = (&expr.kind, expr.is_scalar()) else { return false };
        let symbol = &program[*id];
        let is_on_device =
            (self.named.contains(id) || symbol.has(Flags::DECLARED)) && !self.counters.contains(&symbol.name);
        let is_plain = expr.ty.kind().is_some() && !symbol.is_dynamic() && !symbol.has(Flags::OPTIONAL);
        symbol.space == Space::Host && (self.is_private(*id) || (is_plain && !is_on_device))
    }

    /// Whether the host, evaluating an expression at any time during the construct, gets what the device would.
    pub fn is_steady(&self, program: &Program, expr: &Expr) -> bool {
        match &expr.kind {
            _ if expr.value.is_some() => true,
            ExprKind::Variable(id) => {
                let is_outer =
                    program.enclosing(self.scope).any(|scope| scope == program[*id].scope) || program.is_in_module(*id);
                is_outer && self.travels(program, expr) && !self.assigned.contains(&program[*id].name)
            }
            ExprKind::Paren(_) | ExprKind::Unary(..) | ExprKind::Binary { .. } => {
                expr.operands().into_iter().all(|it| self.is_steady(program, it))
            }
            _ => false,
        }
    }
}

/// The whole variable that an item of a `private` clause or its kin names.
pub(super) fn private_variable(program: &mut Program, scope: ScopeId, arg: &ast::Expr) -> Result<Expr> {
    let whole = if let ast::ExprKind::Apply(base, _) = &arg.kind { base } else { arg };
    let name = whole
        .name()
        .ok_or_else(|| Problem::unsupported(arg.span, "a component in this clause").hint("name a whole variable"))?;
    let variable = program.name(scope, name)?;
    match variable.whole().map(|id| &program[id]) {
        _ if !program.is_variable(&variable) => {
            Err(Problem::typing(arg.span, format!("`{}` is not a variable", name.name)))
        }
        _ if program.has_allocatables(variable.ty) => {
            Err(Problem::unsupported(arg.span, "a private copy of data with allocatable components"))
        }
        Some(symbol) if symbol.is_assumed_size() => {
            Err(Problem::unsupported(arg.span, "a private copy of an assumed-size array"))
        }
        _ => Ok(variable),
    }
}
