//! Statements, and the lists in which variables begin and end.

use super::scopes::Place;
use super::{Printer, Writer};
use crate::ir::{BinaryOp, Branch, Expr, ExprKind, Stmt, StmtKind, Type};
use crate::source::Span;

impl Printer<'_> {
    pub(super) fn block(&mut self, body: &[Stmt]) {
        self.scoped(|printer| printer.run(body, body.len()));
    }

    /// Prints statements of which the first `open` share a scope that has just begun.
    fn run(&mut self, mut rest: &[Stmt], open: usize) {
        let mut is_first = true;
        while let [stmt, ..] = rest {
            let length = match &stmt.kind {
                StmtKind::Comment(_) => self.comments(rest),
                _ => match self.extent_of_temporaries(rest).filter(|&length| !is_first || length < open) {
                    Some(length) => {
                        self.out.line("{");
                        self.block(&rest[..length]);
                        self.out.line("}");
                        length
                    }
                    None => {
                        self.statement(stmt);
                        1
                    }
                },
            };
            (rest, is_first) = (&rest[length..], false);
        }
    }

    /// How many statements go in braces so that the temporary arrays of the first end there, and free their names.
    fn extent_of_temporaries(&self, rest: &[Stmt]) -> Option<usize> {
        let is_array = |&&(id, _): &&(usize, usize)| self.procedure.variables[id].shape.rank() > 0;
        let mut length = self.scopes.at(&rest[0]).iter().filter(is_array).map(|&(_, length)| length).max()?;
        let mut at = 0;
        while at < length {
            for &(id, lasts) in self.scopes.at(&rest[at]) {
                if at + lasts > length && self.procedure.variables[id].span != Span::default() {
                    return None;
                }
                length = length.max(at + lasts);
            }
            at += 1;
        }
        (length < rest.len()).then_some(length)
    }

    /// Prints the comments of one Fortran statement, and gives their number.
    fn comments(&mut self, rest: &[Stmt]) -> usize {
        let own = rest.iter().map_while(|stmt| match &stmt.kind {
            StmtKind::Comment(comment) if stmt.span == rest[0].span => Some(comment),
            _ => None,
        });
        let own: Vec<_> = own.collect();
        let has_code = rest.get(own.len()).is_some_and(|next| !matches!(next.kind, StmtKind::Comment(_)));
        let (beside, above): (Vec<_>, Vec<_>) = own.iter().copied().partition(|it| it.is_beside && has_code);
        if !above.is_empty() {
            self.out.locate(self.shared.cooked, rest[0].span, above.len());
        }
        above.into_iter().for_each(|comment| self.out.comment(&comment.text));
        beside.into_iter().for_each(|comment| self.out.remark(&comment.text));
        own.len()
    }

    pub(super) fn braced(&mut self, heading: String, body: &[Stmt]) {
        match body {
            [only] if self.out.flat && self.scopes.at(only).is_empty() && needs_no_braces(only) => {
                self.out.line(heading);
                self.statement(only);
            }
            _ => {
                self.out.line(format!("{heading} {{"));
                self.block(body);
                self.out.line("}");
            }
        }
    }

    /// Declares what begins at a statement. A scalar that it assigns is left to it, and is said to be new.
    fn begin_variables(&mut self, stmt: &Stmt) -> bool {
        let mut is_new = false;
        for (id, _) in self.scopes.at(stmt).to_vec() {
            self.name(id, 0);
            match &stmt.kind {
                StmtKind::Assign(target, _) if target.variable() == Some(id) => is_new = true,
                _ => self.declare(id),
            }
        }
        is_new
    }

    fn statement(&mut self, stmt: &Stmt) {
        let is_new = self.begin_variables(stmt);
        let text = match &stmt.kind {
            // What is left of the directive where nothing is staged.
            StmtKind::Evaluate(call) if call.builtin_name() == Some("cache") => return,
            StmtKind::Comment(_) => return,
            StmtKind::Label(label) => {
                return self.labels[*label].iter().for_each(|name| self.out.line(format!("{name}:;")));
            }
            StmtKind::Assign(target, value) => self.assignment(target, value, is_new),
            StmtKind::Evaluate(call) => format!("{};", self.expr(call)),
            StmtKind::Reduce { operation, partial, total } => {
                format!("cufo::reduce<cufo::{operation:?}>({}, {});", self.variables[*total], self.variables[*partial])
            }
            StmtKind::Launch { configuration, call } => self.launch(configuration, call),
            StmtKind::Break => "break;".into(),
            StmtKind::Continue => "continue;".into(),
            StmtKind::Goto(label) => format!("goto {};", self.labels[*label].as_deref().unwrap_or_default()),
            StmtKind::Return => {
                self.procedure.result.map_or("return;".into(), |result| format!("return {};", self.variables[result]))
            }
            _ => match self.on_one_line(stmt) {
                Some(text) => text,
                None => return self.construct(stmt),
            },
        };
        if stmt.span == Span::default() {
            self.out.line(text);
        } else {
            self.out.statement(self.shared.cooked, stmt.span, &text);
        }
    }

    /// A construct that was one line of Fortran, if it fits on one here.
    fn on_one_line(&mut self, stmt: &Stmt) -> Option<String> {
        let line = |stmt: &Stmt| self.shared.cooked.origin(stmt.span).line;
        let mut is_one = !self.out.flat;
        stmt.each(&mut |inner| is_one &= line(inner) == line(stmt) && self.pragma(inner).is_none());
        if !is_one {
            return None;
        }
        let text = self.flattened(|printer| printer.construct(stmt));
        // A long `if` with one action gains nothing by braces, and would need a marker for each line.
        let is_guard = matches!(&stmt.kind, StmtKind::If(..)) && !text.contains('{');
        (is_guard || self.out.fits(&text)).then_some(text)
    }

    pub(super) fn flattened(&mut self, print: impl FnOnce(&mut Self)) -> String {
        let outer = std::mem::replace(&mut self.out, Writer::flat());
        print(self);
        std::mem::replace(&mut self.out, outer).text.trim_end().into()
    }

    fn construct(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::If(branches, otherwise) => self.branches(branches, otherwise),
            _ => self.scoped(|printer| printer.repetition(stmt)),
        }
    }

    fn branches(&mut self, branches: &[Branch], otherwise: &[Stmt]) {
        for (index, branch) in branches.iter().enumerate() {
            let condition = self.expr(&branch.condition);
            self.out.locate(self.shared.cooked, branch.span, 0);
            if branches.len() == 1 && otherwise.is_empty() {
                return self.braced(format!("if ({condition})"), &branch.body);
            }
            self.out.line(format!("{}if ({condition}) {{", if index == 0 { "" } else { "} else " }));
            self.block(&branch.body);
        }
        if !otherwise.is_empty() {
            self.out.line("} else {");
            self.block(otherwise);
        }
        self.out.line("}");
    }

    fn assignment(&mut self, target: &Expr, value: &Expr, is_new: bool) -> String {
        let name = self.expr(target);
        if is_new && !target.ty.is_text() {
            return format!("{} {name} = {};", self.shared.type_name(target.ty), self.expr(value));
        } else if is_new {
            return format!("{} {name}; {name} = {};", self.shared.type_name(target.ty), self.expr(value));
        }
        let is_steady = |expr: &Expr| !expr.any(|part| !self.shared.module.stores(part).is_empty() || calls(part));
        let is_volatile = target.root().is_some_and(|root| self.procedure.variables[root].volatile);
        match &value.kind {
            ExprKind::Binary(
                op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply | BinaryOp::Divide),
                left,
                right,
            ) if **left == *target
                && matches!(target.ty, Type::Integer(0 | 4 | 8) | Type::Real(_))
                && !is_volatile
                && is_steady(value) =>
            {
                format!("{name} {}= {};", op.spelling(), self.expr(&right.clone().unwrapped()))
            }
            _ => format!("{name} = {};", self.expr(value)),
        }
    }

    /// The type before a variable that the construct being printed declares, after giving it a name.
    pub(super) fn own(&mut self, id: usize, height: usize) -> String {
        if self.scopes.places[id] != Place::Own || self.is_live[id] {
            return String::new();
        }
        self.name(id, height);
        format!("{} ", self.shared.type_name(self.procedure.variables[id].ty))
    }
}

fn calls(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Call(..)) || expr.builtin_name().is_some_and(|name| name.starts_with("clock"))
}

/// Whether it is printed as exactly one statement.
fn needs_no_braces(stmt: &Stmt) -> bool {
    match &stmt.kind {
        StmtKind::Evaluate(call) => call.builtin_name() != Some("cache"),
        kind => !matches!(kind, StmtKind::Comment(_) | StmtKind::Label(_) | StmtKind::Share { .. }),
    }
}
