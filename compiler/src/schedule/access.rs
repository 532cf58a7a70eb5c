//! The places that statements read and write.

use crate::ir::{Bound, Expr, ExprKind, Module, Procedure, Stmt, StmtKind, Storage, Type, VarId, Variable};
use crate::source::Span;

/// One step from a variable towards the part of it that is meant.
#[derive(Clone)]
pub enum Step<'a> {
    Member(usize),
    /// A range has no subscript.
    Subscripts(Vec<Option<&'a Expr>>),
    Unknown,
}

#[derive(Clone)]
pub struct Access<'a> {
    /// Absent for module data that only a callee names.
    pub id: Option<VarId>,
    pub variable: &'a Variable,
    pub path: Vec<Step<'a>>,
    pub ty: Type,
    pub written: bool,
    /// Whether it leaves the variable's own storage, and whether by a pointer.
    pub indirect: bool,
    pub pointed: bool,
    /// Whether it happens whenever its loops come to it.
    pub certain: bool,
    pub span: Span,
}

impl Access<'_> {
    /// Whether it is to a scalar of which a thread could have a copy.
    pub fn is_scalar(&self) -> bool {
        !self.indirect && self.id.is_some() && is_scalar(self.variable)
    }

    /// Whether two accesses through different variables may reach the same data.
    pub fn may_alias(&self, other: &Self) -> bool {
        let shares_root = self.variable.source.as_ref().zip(other.variable.source.as_ref()).is_some_and(|(a, b)| {
            let mut parts = components(&a.text).into_iter().zip(components(&b.text)).skip(1);
            a.symbol.is_some() && a.symbol == b.symbol && parts.all(|(a, b)| a == b)
        });
        let is_shared = |it: &Self| it.indirect || it.pointed || it.variable.target;
        let points = |a: &Self, b: &Self| {
            a.pointed && is_shared(b) && (a.ty == b.ty || a.variable.overlaid || matches!(b.ty, Type::Record(_)))
        };
        let is_same_global =
            matches!(self.variable.storage, Storage::Global(_)) && self.variable.storage == other.variable.storage;
        shares_root || is_same_global || points(self, other) || points(other, self)
    }
}

/// The names in a designator, without its subscripts.
fn components(designator: &str) -> Vec<String> {
    let mut depth = 0;
    let outside = designator.chars().filter(|&c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && !matches!(c, ')' | ' ')
    });
    outside.collect::<String>().to_ascii_lowercase().split('%').map(String::from).collect()
}

pub fn is_scalar(variable: &Variable) -> bool {
    let is_own = matches!(variable.storage, Storage::Local | Storage::Value);
    variable.shape.rank() == 0 && (is_own || !matches!(variable.ty, Type::Record(_) | Type::Character))
}

pub fn accesses<'a>(module: &'a Module, procedure: &'a Procedure, body: &'a [Stmt]) -> Vec<Access<'a>> {
    let mut finder = Finder { module, procedure, found: Vec::new(), certain: true, span: Span::default() };
    finder.block(body);
    finder.found
}

/// What evaluating some expressions reads.
pub fn reads<'a>(
    module: &'a Module,
    procedure: &'a Procedure,
    exprs: impl IntoIterator<Item = &'a Expr>,
) -> Vec<Access<'a>> {
    let mut finder = Finder { module, procedure, found: Vec::new(), certain: true, span: Span::default() };
    exprs.into_iter().for_each(|expr| finder.expr(expr, false));
    finder.found
}

/// Whether any of `writes` may change what one of `reads` reads from memory.
pub fn disturbs(writes: &[Access], reads: &[Access]) -> bool {
    let in_memory = |it: &&Access| {
        it.indirect || it.variable.shape.rank() > 0 || !matches!(it.variable.storage, Storage::Local | Storage::Value)
    };
    let writes = writes.iter().filter(|it| it.written).filter(in_memory);
    itertools::iproduct!(writes, reads.iter().filter(in_memory))
        .any(|(a, b)| (a.id.is_some() && a.id == b.id) || a.may_alias(b))
}

struct Finder<'a> {
    module: &'a Module,
    procedure: &'a Procedure,
    found: Vec<Access<'a>>,
    certain: bool,
    span: Span,
}

impl<'a> Finder<'a> {
    fn block(&mut self, body: &'a [Stmt]) {
        for stmt in body {
            self.span = stmt.span;
            let (exprs, bodies) = stmt.parts();
            match &stmt.kind {
                StmtKind::Assign(target, value) => {
                    self.expr(value, false);
                    self.expr(target, true);
                }
                _ if super::cache::cached(stmt).is_some() => {}
                StmtKind::Break | StmtKind::Continue | StmtKind::Goto(_) | StmtKind::Return => self.certain = false,
                _ => exprs.into_iter().for_each(|expr| self.expr(expr, false)),
            }
            for body in bodies {
                let was = self.certain;
                self.certain &= matches!(stmt.kind, StmtKind::Do { .. });
                self.block(body);
                self.certain = was && !super::jumps(body, true);
            }
        }
    }

    fn expr(&mut self, expr: &'a Expr, written: bool) {
        match &expr.kind {
            ExprKind::Bound(..) => {}
            ExprKind::Handle(_) if !written => {}
            _ if expr.root().is_some() => self.designator(expr, written),
            kind => {
                let ((operands, body), stored, was) = (expr.parts(), self.module.stores(expr), self.certain);
                self.block(body);
                self.certain &= !matches!(kind, ExprKind::Select(_)) && !expr.ty.is_logical();
                operands.into_iter().for_each(|it| self.expr(it, it.root().is_some_and(|root| stored.contains(&root))));
                self.certain = was;
                if let ExprKind::Call(callee, _) = kind {
                    let globals = self.module.procedures[*callee]
                        .variables
                        .iter()
                        .filter(|it| matches!(it.storage, Storage::Global(_)));
                    let accesses: Vec<_> = globals.map(|it| self.whole(None, it, it.written)).collect();
                    self.found.extend(accesses);
                }
            }
        }
    }

    fn whole(&self, id: Option<VarId>, variable: &'a Variable, written: bool) -> Access<'a> {
        let Self { certain, span, .. } = *self;
        let pointed = variable.pointer || variable.overlaid;
        Access { id, variable, path: Vec::new(), ty: variable.ty, written, indirect: false, pointed, certain, span }
    }

    fn designator(&mut self, expr: &'a Expr, written: bool) {
        let mut chain: Vec<_> = std::iter::successors(Some(expr), |part| part.base()).collect();
        let Some(id) = chain.pop().and_then(Expr::variable) else { return };
        let mut access = Access { ty: expr.ty, ..self.whole(Some(id), &self.procedure.variables[id], written) };
        for part in chain.into_iter().rev() {
            part.parts().0.into_iter().skip(1).for_each(|operand| self.expr(operand, false));
            match &part.kind {
                ExprKind::Element(_, subscripts) => {
                    access.path.push(Step::Subscripts(subscripts.iter().map(Some).collect()))
                }
                ExprKind::Member(_, position) => access.path.push(Step::Member(*position)),
                ExprKind::Described(member) | ExprKind::Target(member) => {
                    let ExprKind::Member(object, position) = &member.kind else { continue };
                    let is_owned =
                        self.module.record(object.ty).is_some_and(|record| record.members[*position].allocatable);
                    access.indirect = true;
                    if !is_owned {
                        // Pointers in different elements may point to the same data.
                        access.pointed = true;
                        access.path.iter_mut().filter(|step| varies(step)).for_each(|step| *step = Step::Unknown);
                    }
                }
                ExprKind::Section { first, axes, .. } if matches!(&first.kind, ExprKind::Element(array, _) if !matches!(array.kind, ExprKind::Section { .. })) =>
                {
                    if let Some(Step::Subscripts(subscripts)) = access.path.last_mut() {
                        for (dim, subscript) in subscripts.iter_mut().enumerate() {
                            let is_along = |part: &Expr| matches!(part.kind, ExprKind::Bound(Bound::Stride, _, along) if along == dim);
                            subscript.take_if(|_| axes.iter().any(|axis| axis.stride.any(is_along)));
                        }
                    }
                    access.path.push(Step::Unknown);
                }
                // The callee may go on from an element to the end of its array.
                ExprKind::Address(target) if matches!(target.kind, ExprKind::Element(..)) => {
                    access.path.last_mut().into_iter().for_each(|step| *step = Step::Unknown);
                }
                ExprKind::Section { .. } | ExprKind::Reshaped(..) => access.path = vec![Step::Unknown],
                ExprKind::Pointee(_) => {
                    (access.path, access.indirect, access.pointed) = (vec![Step::Unknown], true, true)
                }
                _ => {}
            }
        }
        self.found.push(access);
    }
}

fn varies(step: &Step) -> bool {
    matches!(step, Step::Subscripts(_))
}
