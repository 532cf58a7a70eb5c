//! Statements and control flow.

use super::{Enclosing, Lowerer};
use crate::ir::{self, BinaryOp, Branch, ExprKind as Ir, LabelId, StmtKind, Storage, Type, VarId};
use crate::options::MOST_UNROLLED;
use crate::problem::{Problem, Result};
use crate::sema::{self, SymbolId};
use crate::source::Span;
use crate::syntax::ast::{self, Arm, Construct, Head, LoopControl, Spec, Stmt, StmtKind as Syntax};

/// The label on the `end` of a construct other than a loop, which is reached by going on after it.
fn label_after(stmt: &Stmt) -> Option<ast::Label> {
    match &stmt.kind {
        Syntax::Construct(Construct { arms, end: Some(end), .. }) if !matches!(arms[0].head, Head::Do(..)) => end.label,
        _ => None,
    }
}

impl<'a> Lowerer<'_, 'a> {
    /// Lowers a list of statements, noting each one's error and going on. `end` labels its end.
    pub(super) fn block(&mut self, body: &'a [Stmt], end: Option<ast::Label>) -> Vec<ir::Stmt> {
        let reachable = self.labels.len();
        for label in body.iter().flat_map(|stmt| [stmt.site.label, label_after(stmt)]).chain([end]).flatten() {
            let id = self.new_label(format!("label_{label}"));
            if self.labels[reachable..].iter().any(|&(known, _)| known == label) {
                let again =
                    body.iter().rfind(|stmt| stmt.site.label == Some(label)).map_or(self.span, |it| it.site.line);
                self.program.problems.push(Problem::syntax(again, format!("two statements have the label {label}")));
            }
            self.labels.push((label, id));
        }
        let lowered = self.collect(|lowerer| {
            for stmt in body {
                lowerer.span = stmt.site.line;
                lowerer.comments(stmt.site.line);
                lowerer.place(stmt.site.label);
                let lowered = lowerer.statement(stmt);
                lowerer.program.problems.note(lowered);
                lowerer.place(label_after(stmt));
            }
            lowerer.place(end);
            Ok(())
        });
        self.labels.truncate(reachable);
        lowered.map(|(body, ())| body).unwrap_or_default()
    }

    fn comments(&mut self, line: Span) {
        for comment in self.program.cooked.comments(line) {
            self.emit(StmtKind::Comment(comment.clone()));
        }
    }

    /// The comments on the lines above a statement that ends or divides a list, and so belong to that list.
    pub(super) fn last_comments(&self, line: Span) -> impl Iterator<Item = ir::Stmt> {
        let above = self.program.cooked.comments(line).filter(|comment| !comment.is_beside);
        above.map(move |comment| ir::Stmt { kind: StmtKind::Comment(comment.clone()), span: line })
    }

    fn new_label(&mut self, name: String) -> LabelId {
        self.procedure.labels.push(name);
        self.procedure.labels.len() - 1
    }

    fn reachable(&self, label: ast::Label) -> Option<LabelId> {
        self.labels.iter().rfind(|(known, _)| *known == label).map(|&(_, id)| id)
    }

    fn place(&mut self, label: Option<ast::Label>) {
        if let Some(id) = label.and_then(|label| self.reachable(label)) {
            self.emit(StmtKind::Label(id));
        }
    }

    fn jump(&self, label: ast::Label) -> Result<ir::Stmt> {
        let unreachable =
            || Problem::syntax(self.span, format!("no statement labelled {label} can be reached from here"));
        Ok(ir::Stmt { kind: StmtKind::Goto(self.reachable(label).ok_or_else(unreachable)?), span: self.span })
    }

    /// Jumps to the first label whose test of `value` against a constant holds.
    fn jump_table(&mut self, value: ir::Expr, cases: impl Iterator<Item = (BinaryOp, i64, ast::Label)>) -> Result<()> {
        let value = self.held(value);
        let branch = |(op, constant, label)| {
            let condition =
                ir::Expr::binary(op, value.clone(), ir::Expr::int(constant, Type::INTEGER).convert(value.ty));
            Ok(Branch { condition, body: vec![self.jump(label)?], span: self.span })
        };
        let branches = cases.map(branch).collect::<Result<_>>()?;
        self.emit(StmtKind::If(branches, Vec::new()));
        Ok(())
    }

    /// A value that can be read several times.
    fn held(&mut self, value: ir::Expr) -> ir::Expr {
        if value.variable().is_some() { value } else { self.temporary("selector", value) }
    }

    fn statement(&mut self, stmt: &'a Stmt) -> Result<()> {
        let span = stmt.site.span;
        match &stmt.kind {
            Syntax::Spec(Spec::Entry(..)) => return Err(Problem::unsupported(span, "`entry` in device code")),
            Syntax::Spec(_) | Syntax::Continue => {}
            Syntax::Assign(target, value) => {
                let (target, value) = (self.analyse(target)?, self.analyse(value)?);
                match self.program.defined_assignment(self.scope, &target, &value) {
                    Some(call) => self.call_statement(&call)?,
                    None => {
                        self.reallocate(&target, &value)?;
                        self.assign(&target, &value, None)?;
                    }
                }
            }
            Syntax::Call { callee, chevrons: Some(chevrons), args } => self.launch(callee, chevrons, args, span)?,
            Syntax::Call { callee, args, .. } => {
                let call = self.program.subroutine(self.scope, callee, args, span)?;
                self.call_statement(&call)?;
            }
            Syntax::Guarded(Head::If(condition), inner) => {
                let condition = self.condition(condition)?;
                let (body, ()) = self.collect(|lowerer| lowerer.statement(inner))?;
                self.emit(StmtKind::If(vec![Branch { condition, body, span }], Vec::new()));
            }
            Syntax::Guarded(..) => self.masked(stmt)?,
            Syntax::Construct(construct) if matches!(construct.arms[0].head, Head::Where(_) | Head::Forall(_)) => {
                self.masked(stmt)?
            }
            Syntax::Goto(label) => self.jump(*label).map(|jump| self.output.push(jump))?,
            Syntax::ComputedGoto(labels, selector) => {
                let selector = self.analyse(selector).and_then(|selector| self.integer(&selector))?;
                self.jump_table(selector, (1..).zip(labels).map(|(case, &label)| (BinaryOp::Eq, case, label)))?;
            }
            Syntax::ArithmeticIf(test, labels) => {
                let test = self.analyse(test)?;
                let value = self.scalar(&test)?;
                let value = self.require(value, &test, |ty| ir::Reduction::Max.accepts(ty), "an integer or a real")?;
                self.jump_table(
                    value,
                    [BinaryOp::Lt, BinaryOp::Eq, BinaryOp::Gt]
                        .into_iter()
                        .zip(*labels)
                        .map(|(op, label)| (op, 0, label)),
                )?;
            }
            Syntax::Exit(name) => self.leave(name.as_ref(), true, span)?,
            Syntax::Cycle(name) => self.leave(name.as_ref(), false, span)?,
            Syntax::Return(_) if self.captures.is_some() => {
                return Err(Problem::device(span, "a kernel loop cannot be left early"));
            }
            Syntax::Return(Some(_)) => return Err(Problem::unsupported(span, "an alternate return in device code")),
            Syntax::Return(None) => self.emit(StmtKind::Return),
            Syntax::Construct(construct) => self.construct(construct)?,
            Syntax::Host { keyword, controls, items } => self.output(keyword, controls, items, span)?,
            Syntax::Allocate { objects, options, .. } => self.allocate(objects, options, true)?,
            Syntax::Deallocate { objects, options } => self.allocate(objects, options, false)?,
            Syntax::PointerAssign(pointer, target) => {
                let (pointer, target) = (self.analyse(pointer)?, self.analyse(target)?);
                self.point(&pointer, &target)?;
            }
            Syntax::Nullify(pointers) => {
                self.program.exprs(self.scope, pointers)?.iter().try_for_each(|it| self.nullify(it))?
            }
            Syntax::Acc(construct) => self.directive(construct)?,
            // One thread runs it.
            Syntax::Omp(_) => {}
            Syntax::CufKernel(..) => return Err(Problem::device(span, "`!$cuf kernel` belongs in host code")),
        }
        Ok(())
    }

    fn leave(&mut self, name: Option<&ast::Ident>, exit: bool, span: Span) -> Result<()> {
        let innermost = self.enclosing.iter().rposition(|construct| construct.is_loop);
        let target = match name {
            Some(name) => {
                self.enclosing.iter().rposition(|it| it.name.as_ref() == Some(&name.name) && (exit || it.is_loop))
            }
            None => innermost,
        };
        let left = target.map_or(0, |target| target + usize::from(!exit));
        if self.enclosing[left..].iter().any(|construct| construct.is_parallel) {
            return Err(Problem::device(span, "a kernel loop cannot be left early, since its trips run side by side"));
        }
        let target = target.ok_or_else(|| Problem::syntax(span, "this statement is inside no such loop"))?;
        if Some(target) == innermost {
            self.emit(if exit { StmtKind::Break } else { StmtKind::Continue });
            return Ok(());
        }
        let construct = &self.enclosing[target];
        let (known, word) = if exit { (construct.exit, "exit") } else { (construct.cycle, "cycle") };
        let name = format!("{word}_{}", construct.name.as_deref().unwrap_or_default());
        let label = known.unwrap_or_else(|| self.new_label(name));
        *if exit { &mut self.enclosing[target].exit } else { &mut self.enclosing[target].cycle } = Some(label);
        self.emit(StmtKind::Goto(label));
        Ok(())
    }

    pub(super) fn enter(&mut self, construct: &Construct, is_parallel: bool) {
        let (name, is_loop) =
            (construct.name.as_ref().map(|name| name.name.clone()), matches!(construct.arms[0].head, Head::Do(..)));
        self.enclosing.push(Enclosing { name, is_loop, is_parallel, exit: None, cycle: None });
    }

    fn construct(&mut self, construct: &'a Construct) -> Result<()> {
        let (scope, arms) = (self.scope, &construct.arms);
        self.enter(construct, false);
        let lowered = match &arms[0].head {
            Head::If(_) => self.branches(arms, None),
            Head::SelectCase(selector) => self.analyse(selector).and_then(|selector| {
                let value = self.scalar(&selector)?;
                let value = self.require(
                    value,
                    &selector,
                    |ty| Type::LOGICAL.accepts(ty) || ty.is_text(),
                    "an integer, a logical or a string",
                )?;
                let value = self.held(value);
                self.branches(&arms[1..], Some(&value))
            }),
            Head::Do(_, control) => self.repeat(control, construct),
            Head::Block => {
                self.scope = self.program.block_scope(scope, &arms[0].body);
                self.declare_locals();
                self.inline(&arms[0].body[self.program[self.scope].specifications..])
            }
            Head::Associate(names) => self.associate(names).and_then(|()| self.inline(&arms[0].body)),
            _ => Err(Problem::unsupported(arms[0].site.span, "`select type` or `select rank` in device code")),
        };
        self.scope = scope;
        if let Some(Enclosing { exit: Some(label), .. }) = self.enclosing.pop() {
            self.emit(StmtKind::Label(label));
        }
        lowered
    }

    pub(super) fn inline(&mut self, body: &'a [Stmt]) -> Result<()> {
        let body = self.block(body, None);
        self.output.extend(body);
        Ok(())
    }

    /// The arms of an `if`, or the cases of a `select` on `selector`.
    fn branches(&mut self, arms: &'a [Arm], selector: Option<&ir::Expr>) -> Result<()> {
        let (mut branches, mut otherwise) = (Vec::new(), Vec::new());
        for arm in arms {
            let condition = match (&arm.head, selector) {
                (Head::If(condition) | Head::ElseIf(condition), _) => self.condition(condition).map(Some),
                (Head::Case(values), Some(selector)) => self.case(values, selector),
                _ => Ok(None),
            };
            let mut body = self.block(&arm.body, None);
            if !matches!(arm.head, Head::If(_)) {
                let span = arm.body.first().map_or(arm.site.line, |stmt| stmt.site.line);
                let comments = self.program.cooked.comments(arm.site.line).map(|it| it.text.clone());
                let kinds = comments.map(|text| StmtKind::Comment(ir::Comment { text, is_beside: false }));
                body.splice(0..0, kinds.map(|kind| ir::Stmt { kind, span }));
            }
            match self.program.problems.note(condition).flatten() {
                Some(condition) => branches.push(Branch { condition, body, span: arm.site.span }),
                None => otherwise = body,
            }
        }
        match branches.is_empty() {
            true => self.output.extend(otherwise),
            false => self.emit(StmtKind::If(branches, otherwise)),
        }
        Ok(())
    }

    fn case(&mut self, values: &[ast::Expr], selector: &ir::Expr) -> Result<Option<ir::Expr>> {
        let mut alternatives = Vec::new();
        for value in values {
            let tests = match &value.kind {
                ast::ExprKind::Range([lower, upper, _]) => {
                    vec![(BinaryOp::Ge, lower.as_deref()), (BinaryOp::Le, upper.as_deref())]
                }
                _ => vec![(if selector.ty.is_logical() { BinaryOp::Eqv } else { BinaryOp::Eq }, Some(value))],
            };
            let tests = tests.into_iter().filter_map(|(op, bound)| Some((op, bound?))).map(|(op, bound)| {
                let bound = self.analyse(bound)?;
                if selector.ty.is_text() {
                    return Ok(super::text::compare(op, selector.clone(), self.value_as(&bound, Type::Character)?));
                }
                Ok(ir::Expr::binary(op, selector.clone(), self.value_as(&bound, selector.ty)?).convert(Type::LOGICAL))
            });
            let tests = tests.collect::<Result<Vec<_>>>()?.into_iter();
            alternatives.push(tests.reduce(|a, b| ir::Reduction::And.apply(a, b)).unwrap_or(ir::Expr::logical(true)));
        }
        Ok(alternatives.into_iter().reduce(|a, b| ir::Reduction::Or.apply(a, b)))
    }

    /// The body of the innermost enclosing loop, with the label that `cycle` jumps to.
    pub(super) fn loop_body(&mut self, construct: &'a Construct) -> Vec<ir::Stmt> {
        let mut body = self.block(&construct.arms[0].body, construct.end.and_then(|end| end.label));
        body.extend(construct.end.into_iter().flat_map(|end| self.last_comments(end.line)));
        let cycle = self.enclosing.last().and_then(|construct| construct.cycle);
        body.extend(cycle.map(|label| ir::Stmt { kind: StmtKind::Label(label), span: self.span }));
        body
    }

    fn repeat(&mut self, control: &LoopControl, construct: &'a Construct) -> Result<()> {
        match control {
            LoopControl::Forever | LoopControl::While(_) => {
                let condition = if let LoopControl::While(test) = control {
                    self.condition(test)
                } else {
                    Ok(ir::Expr::logical(true))
                };
                let body = self.loop_body(construct);
                self.emit(StmtKind::While(condition?, body));
            }
            LoopControl::Counted(counter) => {
                let variable = self.loop_variable(&counter.variable);
                let first = self.procedure.variables.len();
                let body = self.loop_body(construct);
                self.counted(variable?, counter, body, first).map(|kind| self.emit(kind))?;
            }
            LoopControl::Concurrent(header) if self.acc.is_some() => self.concurrent_loop(header, construct)?,
            LoopControl::Concurrent(header) => self.concurrent(header, |lowerer| Ok(lowerer.loop_body(construct)))?,
        }
        Ok(())
    }

    fn loop_variable(&mut self, name: &ast::Ident) -> Result<VarId> {
        let expr = self.program.name(self.scope, name)?;
        self.check_writable(&expr)?;
        let variable = self.integer(&expr)?.variable().filter(|&id| !self.procedure.variables[id].volatile);
        variable.ok_or_else(|| Problem::unsupported(name.span, "this kind of loop variable in device code"))
    }

    /// The variables from `own` on were made for the body.
    fn counted(
        &mut self,
        variable: VarId,
        counter: &ast::Counter,
        body: Vec<ir::Stmt>,
        own: VarId,
    ) -> Result<StmtKind> {
        let (ty, mut hints) = (self.procedure.variables[variable].ty, self.hints(own, true));
        if let Some(unroll) = self.unroll(counter) {
            hints.get_or_insert_default().unroll = Some(unroll);
        }
        let mut bound = |syntax: &ast::Expr| {
            let expr = self.analyse(syntax)?;
            let value = self.scalar(&expr)?;
            Ok(self.require(value, &expr, |ty| ir::Reduction::Max.accepts(ty), "an integer")?.convert(ty))
        };
        let (first, last) = (bound(&counter.first)?, bound(&counter.last)?);
        let step = counter.step.as_ref().map_or(Ok(ir::Expr::int(1, ty)), &mut bound)?;
        match (&counter.step, step.integer()) {
            (Some(step), Some(0)) => Err(Problem::typing(step.span, "the step of a loop cannot be zero")),
            _ => Ok(StmtKind::Do { variable, first, last, step, body, hints }),
        }
    }

    /// What a directive asks for a loop. A bad count costs only speed, and gets a warning.
    pub(super) fn unroll(&mut self, counter: &ast::Counter) -> Option<ir::Unroll> {
        let syntax = match counter.unroll.as_ref()? {
            ast::Unroll::Never => return Some(ir::Unroll::By(1)),
            ast::Unroll::Fully => return Some(ir::Unroll::Fully),
            ast::Unroll::By(count) => count,
        };
        let count = self.analyse(syntax).ok().and_then(|count| count.integer());
        let count = count.filter(|count| (0..=MOST_UNROLLED).contains(count));
        if count.is_none() {
            let problem = Problem::typing(syntax.span, format!("this must be a constant from 0 to {MOST_UNROLLED}"));
            self.program.problems.push(problem.hint("the directive is ignored").into_warning());
        }
        count.map(|count| ir::Unroll::By(count.max(1)))
    }

    /// Gives each index of a `do concurrent` or `forall` a variable of its own.
    pub(super) fn indices<'h>(
        &mut self,
        names: impl Iterator<Item = &'h ast::Ident>,
    ) -> Result<Vec<(SymbolId, ir::Expr)>> {
        let index = |name: &ast::Ident| {
            let expr = self.program.name(self.scope, name)?;
            let id = expr.whole().filter(|_| matches!(expr.ty, Type::Integer(..=8)) && expr.is_scalar());
            let id = id.ok_or_else(|| Problem::typing(name.span, "the variable of this loop must be an integer"))?;
            let variable = self.new_scalar(self.text(name.span), expr.ty);
            Ok((id, self.variable(variable)))
        };
        names.map(index).collect()
    }

    /// Runs `lower` while some names stand for other things.
    pub(super) fn with_meanings<T>(
        &mut self,
        meanings: Vec<(SymbolId, ir::Expr)>,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let hidden: Vec<_> = meanings.into_iter().map(|(id, value)| (id, self.meanings.insert(id, value))).collect();
        let result = lower(self);
        for (id, meaning) in hidden.into_iter().rev() {
            match meaning {
                Some(meaning) => self.meanings.insert(id, meaning),
                None => self.meanings.remove(&id),
            };
        }
        result
    }

    /// `body` under the mask of a `do concurrent` or `forall`, if it has one.
    pub(super) fn under_mask(&mut self, header: &ast::Concurrent, body: Vec<ir::Stmt>) -> Result<Vec<ir::Stmt>> {
        let Some(mask) = &header.mask else { return Ok(body) };
        let branch = Branch { condition: self.condition(mask)?, body, span: self.span };
        Ok(vec![ir::Stmt { kind: StmtKind::If(vec![branch], Vec::new()), span: self.span }])
    }

    /// Gives the `local` scalars of a `do concurrent` variables of their own.
    pub(super) fn localise(&mut self, header: &ast::Concurrent) -> Result<()> {
        for clause in header.locality.iter().filter(|clause| clause.keyword.name.starts_with("local")) {
            self.scope = self.program.new_scope(Some(self.scope));
            for name in &clause.names {
                if clause.keyword.name != "local" {
                    return Err(Problem::unsupported(name.span, "`local_init` in device code"));
                }
                self.program.localise(self.scope, name)?;
            }
        }
        Ok(())
    }

    /// Runs the trips of a `do concurrent` or `forall` in order, the first index fastest.
    pub(super) fn concurrent(
        &mut self,
        header: &ast::Concurrent,
        body: impl FnOnce(&mut Self) -> Result<Vec<ir::Stmt>>,
    ) -> Result<()> {
        self.scope = self.program.concurrent_scope(self.scope, header)?;
        self.localise(header)?;
        self.over_indices(header, body)
    }

    pub(super) fn over_indices(
        &mut self,
        header: &ast::Concurrent,
        body: impl FnOnce(&mut Self) -> Result<Vec<ir::Stmt>>,
    ) -> Result<()> {
        let own = self.procedure.variables.len();
        let indices = self.indices(header.counters.iter().map(|counter| &counter.variable))?;
        let variables: Vec<_> = indices.iter().filter_map(|(_, index)| index.variable()).collect();
        let mut nest =
            self.with_meanings(indices, |lowerer| body(lowerer).and_then(|body| lowerer.under_mask(header, body)))?;
        for (variable, counter) in variables.into_iter().zip(&header.counters) {
            nest = vec![ir::Stmt { kind: self.counted(variable, counter, nest, own)?, span: self.span }];
        }
        self.output.extend(nest);
        Ok(())
    }

    fn associate(&mut self, names: &[(ast::Ident, ast::Expr)]) -> Result<()> {
        let inner = self.program.new_scope(Some(self.scope));
        for (name, selector) in names {
            let selector = self.analyse(selector)?;
            let meaning = self.selected(self.text(name.span), &selector)?;
            let id = self.program.associate(inner, name, selector);
            self.meanings.insert(id, meaning);
        }
        self.scope = inner;
        Ok(())
    }

    /// What an associate name stands for, fixed now.
    fn selected(&mut self, name: &str, selector: &sema::Expr) -> Result<ir::Expr> {
        let mut meaning =
            match (self.program.is_variable(selector) && !selector.has_vector_subscript(), selector.is_scalar()) {
                (false, true) => return self.scalar(selector).map(|value| self.temporary(name, value)),
                // A named constant keeps its bounds.
                (false, false) if matches!(selector.kind, sema::ExprKind::Variable(_)) => return self.whole(selector),
                (false, false) => return self.materialise(selector),
                (true, true) => self.value(selector)?,
                (true, false) => self
                    .view(selector)?
                    .ok_or_else(|| Problem::unsupported(selector.span, "this selector in device code"))?,
            };
        self.freeze(&mut meaning);
        Ok(meaning)
    }

    /// Evaluates the subscripts within a designator now.
    fn freeze(&mut self, designator: &mut ir::Expr) {
        let is_grid = matches!(designator.kind, Ir::Binary(..) | Ir::Grid(..));
        let mut parts = designator.parts_mut().0.into_iter().filter(|_| !is_grid);
        if let Some(base) = parts.next() {
            self.freeze(base);
        }
        let fixed = |id: VarId| matches!(self.procedure.variables[id].storage, Storage::Table(_));
        for part in
            parts.filter(|part| part.integer().is_none() && !part.variable().is_some_and(fixed)).collect::<Vec<_>>()
        {
            *part = self.temporary("index", part.clone());
        }
    }
}
