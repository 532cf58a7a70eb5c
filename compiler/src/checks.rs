//! Puts the checks of `-Mbounds` and `--sanitize` around the accesses of device code.

use crate::ir::{
    Access, BinaryOp, Bound, Branch, Check, Expr, ExprKind, GlobalStorage, Module, Procedure, Reduction, Shape, Stmt,
    StmtKind, Storage, Type,
};
use crate::manifest::{self, Checking};
use crate::source::{Cooked, Span};

/// Gives what each check is about, by its number. Code from `.cu` files writes to memory unseen, if there `is_foreign`.
pub fn insert(module: &mut Module, cooked: &Cooked, checking: Checking, is_foreign: bool) -> Vec<manifest::Check> {
    let mut sites = Vec::new();
    let mut has_heap = module.relocatable || is_foreign;
    for procedure in &module.procedures {
        procedure.each_expr(&mut |expr| {
            has_heap |= matches!(expr.builtin_name(), Some("allocate" | "point" | "assign_deeply" | "assign_result"))
                && expr.parts().0[0]
                    .root()
                    .is_some_and(|id| procedure.variables[id].shape.rank() == 0 || expr.parts().0[0].follows_address());
        });
    }
    for index in 0..module.procedures.len() {
        let mut body = std::mem::take(&mut module.procedures[index].body);
        let (procedure, sanitizes) = (&module.procedures[index], checking == Checking::Everything);
        let span = procedure.span;
        let mut inserter =
            Inserter { module, cooked, procedure, sanitizes, is_foreign, has_heap, span, sites: &mut sites };
        body.iter_mut().for_each(|stmt| inserter.statement(stmt));
        if sanitizes && procedure.is_kernel && procedure.synchronizes && procedure.has_body() {
            let last = body.iter().rposition(|stmt| !matches!(stmt.kind, StmtKind::Comment(_)));
            let end = last.filter(|&last| body[last].kind == StmtKind::Return).unwrap_or(body.len());
            let kind = StmtKind::Evaluate(Expr::builtin("reach_end", Vec::new(), Type::Unknown));
            body.insert(end, Stmt { kind, span: Span::default() });
        }
        let procedure = &mut module.procedures[index];
        procedure.body = body;
        // The checks take registers, which must not cost a launch that would have started.
        if procedure.is_kernel && procedure.launch_bounds.is_empty() {
            procedure.launch_bounds.push(1024);
        }
    }
    sites
}

struct Inserter<'i> {
    module: &'i Module,
    cooked: &'i Cooked,
    procedure: &'i Procedure,
    sanitizes: bool,
    is_foreign: bool,
    /// Whether a component may point to memory that the host has not allocated.
    has_heap: bool,
    span: Span,
    sites: &'i mut Vec<manifest::Check>,
}

impl Inserter<'_> {
    fn statement(&mut self, stmt: &mut Stmt) {
        self.span = stmt.span;
        match &mut stmt.kind {
            StmtKind::Assign(target, value) => {
                let stands_in = target.root().is_some_and(|id| self.procedure.variables[id].stands_in);
                self.visit(value, if stands_in { Access::Copy } else { Access::Read });
                self.visit(target, Access::Write);
            }
            StmtKind::If(branches, _) => {
                for branch in branches {
                    self.span = branch.span;
                    self.visit(&mut branch.condition, Access::Read);
                }
            }
            StmtKind::Evaluate(call) if call.builtin_name() == Some("cache") => {}
            _ => stmt.parts_mut().0.into_iter().for_each(|expr| self.visit(expr, Access::Read)),
        }
        stmt.parts_mut().1.into_iter().flatten().for_each(|stmt| self.statement(stmt));
    }

    fn visit(&mut self, expr: &mut Expr, access: Access) {
        match &mut expr.kind {
            ExprKind::Substring(text, bounds) => {
                bounds.iter_mut().for_each(|bound| self.visit(bound, Access::Read));
                self.visit(text, access);
            }
            ExprKind::Handle(data) => self.within(data),
            ExprKind::Section { .. } => self.section(expr),
            ExprKind::Call(callee, args) => self.call(*callee, args),
            ExprKind::Builtin(name, args) => {
                let name = *name;
                for (position, arg) in args.iter_mut().enumerate() {
                    self.visit(arg, builtin_access(name, position));
                }
                match name {
                    _ if !self.sanitizes => {}
                    _ if name.starts_with("syncthreads") => self.wrap(expr, Access::Barrier),
                    _ if name.starts_with("threadfence") => self.wrap(expr, Access::Fence),
                    _ => {}
                }
            }
            ExprKind::Block(body, value) => {
                body.iter_mut().for_each(|stmt| self.statement(stmt));
                self.visit(value, Access::Read);
            }
            _ => {
                self.within(expr);
                self.designator(expr, access);
            }
        }
    }

    /// Visits what is inside an expression. What a designator selects from is only looked at.
    fn within(&mut self, expr: &mut Expr) {
        let selects = match expr.kind {
            ExprKind::Pointee(_) => false,
            ExprKind::Bound(..) => true,
            _ => expr.base().is_some(),
        };
        for (position, operand) in expr.parts_mut().0.into_iter().enumerate() {
            self.visit(operand, if selects && position == 0 { Access::Look } else { Access::Read });
        }
    }

    fn call(&mut self, callee: usize, args: &mut [Expr]) {
        let callee = &self.module.procedures[callee];
        for (arg, parameter) in args.iter_mut().zip(callee.parameters.iter().map(|&id| &callee.variables[id])) {
            match parameter.storage {
                _ if parameter.rebound => self.within(arg),
                Storage::Value => self.visit(arg, Access::Read),
                _ if callee.has_body() => self.visit(arg, Access::Look),
                _ => self.visit(arg, if parameter.written { Access::Fill } else { Access::Look }),
            }
        }
    }

    /// A section must lie within its array at both ends, unless it is empty.
    fn section(&mut self, expr: &mut Expr) {
        let ExprKind::Section { first, axes, .. } = &mut expr.kind else { return };
        let mut ends = [*first.clone(), *first.clone()];
        for axis in &*axes {
            let ExprKind::Element(_, subscripts) = &mut ends[1].kind else { break };
            let Some((dim, step)) = along(&axis.stride).filter(|(dim, _)| *dim < subscripts.len()) else { continue };
            let steps = Expr::arithmetic(BinaryOp::Subtract, axis.extent.clone(), Expr::int(1, Type::INTEGER));
            let distance = Expr::arithmetic(BinaryOp::Multiply, steps, step);
            subscripts[dim] = Expr::arithmetic(BinaryOp::Add, subscripts[dim].clone(), distance);
        }
        let is_used =
            axes.iter().map(|axis| Expr::binary(BinaryOp::Gt, axis.extent.clone(), Expr::int(0, axis.extent.ty)));
        let is_used = is_used.reduce(|a, b| Reduction::And.apply(a, b));
        let is_pure = !first.any(|part| {
            matches!(part.kind, ExprKind::Call(..) | ExprKind::Block(..)) || !self.module.stores(part).is_empty()
        });
        let (ExprKind::Element(_, subscripts), Some(condition), true) = (&mut first.kind, is_used, is_pure) else {
            return;
        };
        ends.iter_mut().for_each(|end| self.visit(end, Access::Look));
        let span = self.span;
        let body = ends.map(|end| Stmt { kind: StmtKind::Evaluate(end), span }).into();
        let check = Stmt { kind: StmtKind::If(vec![Branch { condition, body, span }], Vec::new()), span };
        subscripts[0] = Expr::new(ExprKind::Block(vec![check], Box::new(subscripts[0].clone())), subscripts[0].ty);
    }

    fn designator(&mut self, expr: &mut Expr, access: Access) {
        let Some(root) = expr.root().map(|id| &self.procedure.variables[id]) else { return };
        let is_own = match root.storage {
            _ if expr.follows_address() || root.dynamic => false,
            Storage::Global(global) => matches!(self.module.globals[global].storage, GlobalStorage::Constant(_)),
            storage => !matches!(storage, Storage::Reference | Storage::Shared | Storage::DynamicShared),
        };
        let is_watched = self.sanitizes && !is_own && expr.ty != Type::Character;
        let is_number = !matches!(expr.ty, Type::Record(_) | Type::Text(_));
        let access = match access {
            _ if !is_watched => Access::Subscripts,
            Access::Read if !is_number || self.is_foreign => Access::Copy,
            Access::Write if !is_number => Access::Fill,
            Access::Update if self.is_foreign => Access::Exchange,
            access => access,
        };
        let is_checked = match &expr.kind {
            // The compiler's own arrays have the bounds of what is put in them.
            ExprKind::Element(..) => {
                is_watched || root.span != Span::default() || !matches!(root.storage, Storage::Local | Storage::Heap)
            }
            ExprKind::Target(_) | ExprKind::Pointee(_) => is_watched,
            ExprKind::Variable(_) => is_watched && access != Access::Look && root.shape.rank() == 0,
            ExprKind::Member(..) => is_watched && access != Access::Look,
            _ => false,
        };
        if is_checked {
            self.wrap(expr, access);
        }
    }

    fn wrap(&mut self, expr: &mut Expr, access: Access) {
        let root = expr.root().map(|id| &self.procedure.variables[id]);
        let array = if let ExprKind::Element(array, _) = &expr.kind { array.variable().and(root) } else { None };
        let is_open = array.is_some_and(|array| match &array.shape {
            // Old code declares `a(1)` for `a(*)`. `--sanitize` still keeps it within its allocation.
            Shape::Explicit(bounds) => bounds.last().is_some_and(|(lower, upper)| {
                let is_one = |bound: &Expr| bound.integer() == Some(1);
                upper.as_ref().is_none_or(|upper| {
                    self.sanitizes && array.storage == Storage::Reference && is_one(lower) && is_one(upper)
                })
            }),
            _ => false,
        });
        let is_allocated = root.is_some_and(|root| match root.storage {
            Storage::Reference if !self.procedure.is_kernel || self.module.relocatable => false,
            Storage::Reference | Storage::Global(_) => !(self.is_foreign || self.has_heap && expr.follows_address()),
            Storage::Value => self.procedure.is_kernel && !self.has_heap && expr.follows_address(),
            _ => false,
        });
        let is_open = is_open || array.is_some_and(|array| array.open);
        let check = Check { site: self.sites.len(), access, is_open, is_allocated };
        self.sites.push(manifest::Check { name: self.name(expr), location: self.cooked.locate(self.span) });
        *expr = Expr::new(ExprKind::Checked(Box::new(expr.clone()), check), expr.ty);
    }

    /// A designator without its subscripts.
    fn name(&self, expr: &Expr) -> String {
        match (&expr.kind, expr.base()) {
            (ExprKind::Variable(id), _) => self.procedure.variables[*id].name.clone(),
            (ExprKind::Member(object, position), _) => match self.module.record(object.ty) {
                Some(record) => format!("{}%{}", self.name(object), record.members[*position].name),
                None => self.name(object),
            },
            (_, base) => base.map(|base| self.name(base)).unwrap_or_default(),
        }
    }
}

/// The dimension of its array that a section's axis runs along, and its step there.
fn along(stride: &Expr) -> Option<(usize, Expr)> {
    match &stride.kind {
        ExprKind::Bound(Bound::Stride, _, dim) => Some((*dim, Expr::int(1, Type::INTEGER))),
        ExprKind::Convert(inner) => along(inner),
        ExprKind::Binary(BinaryOp::Multiply, stride, step) => along(stride).map(|(dim, _)| (dim, *step.clone())),
        _ => None,
    }
}

fn builtin_access(name: &str, position: usize) -> Access {
    match (name, position) {
        ("atomicexch", 0) => Access::Exchange,
        (_, 0) if name.starts_with("atomic") => Access::Update,
        _ if position < crate::ir::stored_arguments(name) => Access::Fill,
        _ => Access::Read,
    }
}
