//! The clauses that name data.

use itertools::Itertools;

use super::{COMMIT, END};
use crate::host::{Rewriter, guarded};
use crate::manifest::{Action, Mention};
use crate::problem::{Problem, Result};
use crate::sema::{Call, Expr, ExprKind, Flags, Subscript, Type};
use crate::syntax::acc::{Clause, Directive, Key, Kind};
use crate::syntax::ast::{self, Intent};

/// Host data as the runtime is told of it.
pub(super) struct Named<'n> {
    /// A designator that does not end in subscripts.
    pub text: &'n str,
    pub ty: Type,
    pub rank: usize,
    pub is_open: bool,
    /// Integers that pick a part of it.
    pub part: Vec<String>,
}

fn action(directive: &Directive, clause: &Clause) -> Option<Action> {
    let (zero, finalize) = (clause.modifier.as_ref().is_some_and(|it| it.name == "zero"), directive.has(Key::Finalize));
    let (copy_in, copy_out) =
        (matches!(clause.key, Key::Copy | Key::Copyin), matches!(clause.key, Key::Copy | Key::Copyout));
    Some(match (clause.key, directive.kind) {
        (Key::Copyin | Key::Create, Kind::EnterData) => Action::Enter { copy_in, zero },
        (Key::Copyout | Key::Delete, Kind::ExitData) => Action::Exit { copy_out, finalize },
        (Key::Copy | Key::Copyin | Key::Copyout | Key::Create, _) => Action::Hold { copy_in, copy_out, zero },
        (Key::Present, _) => Action::Present,
        (Key::NoCreate, _) => Action::NoCreate,
        (Key::Deviceptr, _) => Action::DevicePointer,
        (Key::Attach, kind) => Action::Attach { held: kind != Kind::EnterData },
        (Key::Detach, _) => Action::Detach { finalize },
        (Key::ToDevice | Key::ToHost, _) => {
            Action::Update { to_device: clause.key == Key::ToDevice, if_present: directive.has(Key::IfPresent) }
        }
        _ => return None,
    })
}

impl Rewriter<'_, '_> {
    pub(super) fn mention(&mut self, name: &str, is_open: bool, action: Action) -> usize {
        let site = self.site();
        self.host.mentions.push(Mention { site, name: name.into(), is_open, action });
        self.host.mentions.len() - 1
    }

    /// The call that asks for an action, which happens at the next commit.
    pub(super) fn request(&mut self, data: &Named, action: Action) -> String {
        let (mention, text) = (self.mention(data.text, data.is_open, action), data.text);
        let lower = if data.rank > 0 { format!(", cufo_lbound({text}, kind=8)") } else { String::new() };
        let part =
            if data.part.is_empty() { String::new() } else { format!(", [integer(8) :: {}]", data.part.join(", ")) };
        format!("call {}({mention}, {text}{lower}{part})", self.routine("cufo_acc_name", data.ty))
    }

    /// Guards statements that use a designator whose variable may be an absent argument.
    pub(super) fn if_present(
        &self,
        root: Option<crate::sema::SymbolId>,
        designator: &str,
        statements: Vec<String>,
    ) -> Vec<String> {
        match root.filter(|&id| self.program[id].has(Flags::OPTIONAL)) {
            Some(_) => guarded(
                &format!("cufo_present({})", designator.split(['%', '(']).next().unwrap_or_default()),
                statements,
            ),
            None => statements,
        }
    }

    /// What a directive's clauses do as it begins, for the items that are `wanted`.
    pub(super) fn clauses(
        &mut self,
        directive: &Directive,
        wanted: impl Fn(&ast::Expr) -> bool,
    ) -> Result<Vec<String>> {
        let mut statements = Vec::new();
        let comes_first = |clause: &&Clause| clause.key != Key::ToHost || directive.kind == Kind::Update;
        for clause in directive.clauses.iter().filter(comes_first) {
            for (action, item) in
                itertools::iproduct!(action(directive, clause), clause.args.iter().filter(|item| wanted(item)))
            {
                statements.extend(self.item(clause, item, action)?);
            }
        }
        statements.extend((!statements.is_empty()).then(|| COMMIT.into()));
        Ok(statements)
    }

    /// What a construct does as it ends.
    pub(super) fn closing(&mut self, directive: &Directive) -> Result<Vec<String>> {
        let mut statements = Vec::new();
        for clause in directive.clauses.iter().filter(|clause| clause.key == Key::ToHost) {
            for item in &clause.args {
                statements.extend(self.item(clause, item, Action::Update { to_device: false, if_present: false })?);
            }
        }
        statements.extend((!statements.is_empty()).then(|| COMMIT.into()));
        statements.push(END.into());
        Ok(statements)
    }

    /// A clause's item, if it is data that a device may need a copy of.
    pub(super) fn designated(&mut self, item: &ast::Expr) -> Result<Option<Expr>> {
        // nvfortran takes `a(:)` for the whole of an array of any rank.
        let is_colon = |arg: &ast::Arg| matches!(arg.value.kind, ast::ExprKind::Range([None, None, None]));
        let item = match &item.kind {
            ast::ExprKind::Apply(whole, args) if !args.is_empty() && args.iter().all(is_colon) => whole,
            _ => item,
        };
        let data = self.program.expr(self.scope, item)?;
        if data.root().is_some_and(|id| self.program[id].has(Flags::PARAMETER)) || self.is_device(&data) {
            return Ok(None);
        } else if !self.program.is_variable(&data) {
            return Err(Problem::typing(item.span, format!("`{}` is not a variable", self.text(item.span))));
        } else if data.parted_array().is_some() || data.has_vector_subscript() || data.rank.is_none() {
            return Err(Problem::unsupported(item.span, "a designator of this kind in a clause")
                .hint("name an array or a section of one"));
        }
        self.describe(&data)?;
        data.root().into_iter().for_each(|id| self.make_target(id));
        Ok(Some(data))
    }

    pub(super) fn item(&mut self, clause: &Clause, item: &ast::Expr, mut action: Action) -> Result<Vec<String>> {
        let Some(data) = self.designated(item)? else { return Ok(Vec::new()) };
        let (whole, subscripts) = match &data.kind {
            ExprKind::Index(whole, subscripts) => (&**whole, &subscripts[..]),
            ExprKind::Part(whole, _) if whole.ty == Type::Character => (&**whole, &[][..]),
            _ => (&data, &[][..]),
        };
        let symbol = whole.whole().map(|id| self.program[id].clone());
        let is_open = symbol.as_ref().is_some_and(|it| it.is_assumed_size());
        let has_end =
            subscripts.last().is_some_and(|last| !matches!(last, Subscript::Range(range) if range[1].is_none()));
        match &mut action {
            Action::Attach { .. } | Action::Detach { .. } if !symbol.as_ref().is_some_and(|it| it.is_dynamic()) => {
                return Err(Problem::typing(
                    item.span,
                    format!("`{}` is neither a pointer nor allocatable", self.text(item.span)),
                ));
            }
            Action::Hold { .. }
            | Action::Enter { .. }
            | Action::Update { .. }
            | Action::Exit { copy_out: true, .. }
                if is_open && !has_end =>
            {
                return Err(Problem::typing(
                    item.span,
                    format!("the size of the assumed-size array `{}` is not known", self.text(whole.span)),
                )
                .hint("give its last upper bound here"));
            }
            // The caller may have passed a constant.
            Action::Hold { copy_out, .. } if !self.may_change(&data) => *copy_out = false,
            _ => {}
        }
        let bound = |bound: Option<&Expr>, absent: &str| bound.map_or(absent.into(), |it| self.render(it.span));
        let part = subscripts.iter().flat_map(|subscript| match subscript {
            Subscript::Index(index) => [bound(Some(index), ""), bound(Some(index), ""), "1".into()],
            Subscript::Range(range) => [
                bound(range[0].as_ref(), "cufo_star"),
                bound(range[1].as_ref(), "cufo_star"),
                bound(range[2].as_ref(), "1"),
            ],
        });
        let text = self.render(whole.span);
        let named = Named { text: &text, ty: whole.ty, rank: whole.rank.unwrap_or(0), is_open, part: part.collect() };
        let mut statements = self.declared_allocation(whole);
        statements.push(self.request(&named, action));
        statements.extend(self.holder(whole));
        let unless =
            if matches!(action, Action::Hold { .. } | Action::Enter { .. }) { ", unless it is present" } else { "" };
        let bounds = if subscripts.is_empty() { self.shown_bounds(whole.whole(), named.rank) } else { String::new() };
        self.inform(
            item.span,
            &format!("{}({}{bounds}){unless}", self.program.cooked.spelling(clause.span), self.text(item.span)),
        );
        Ok(self.if_present(data.root(), &text, statements))
    }

    fn may_change(&self, data: &Expr) -> bool {
        let is_pointed_to = data.chain().filter_map(Expr::whole).any(|id| self.program[id].has(Flags::POINTER));
        is_pointed_to || data.root().is_none_or(|id| self.program[id].intent != Some(Intent::In))
    }

    /// An array's bounds as they were declared, with colons for those that only the running program knows.
    pub(super) fn shown_bounds(&self, id: Option<crate::sema::SymbolId>, rank: usize) -> String {
        match id.and_then(|id| self.program[id].shape) {
            Some(shape) => {
                let dim = |dim: &ast::Expr| {
                    format!(
                        "{}{}",
                        if matches!(dim.kind, ast::ExprKind::Range(_)) { "" } else { "1:" },
                        self.text(dim.span)
                    )
                };
                format!("({})", shape.dims.iter().map(dim).join(","))
            }
            None => crate::host::deferred_shape(rank),
        }
    }

    /// Says where in its object the address of an allocatable or pointer component lies, if device code can read it there.
    pub(super) fn holder(&mut self, data: &Expr) -> Option<String> {
        let ExprKind::Component(object, id) = &data.kind else { return None };
        let Type::Record(record) = object.ty else { return None };
        let offset =
            self.program[*id].is_dynamic().then(|| self.device.offset(self.program, self.scope, record, *id))??;
        Some(format!("call {}({}, {offset})", self.routine("cufo_acc_holder", object.ty), self.render(object.span)))
    }

    /// Lets the messages of a call of the module `openacc` name its line and its variable.
    pub(in crate::host) fn note_openacc_call(&mut self, call: &Call) {
        if !call.procedure.is_some_and(|id| self.program.is_openacc(id))
            || self.expansion.is_none()
            || self.must_be_pure
        {
            return;
        }
        let data =
            call.args.first().and_then(Option::as_ref).filter(|it| self.program.is_variable(it) && !self.is_device(it));
        if call
            .procedure
            .and_then(|id| self.program[id].dummies.first())
            .is_some_and(|&dummy| self.program[dummy].ty == Type::Unknown)
        {
            data.and_then(Expr::root).into_iter().for_each(|id| self.make_target(id));
        }
        let mention = self.mention(data.map_or("", |it| self.text(it.span)), false, Action::Look { if_present: true });
        let holder = data
            .filter(|it| it.subscripts().all(|it| !crate::host::expr::calls_function(it)))
            .and_then(|it| self.holder(it));
        self.expansion
            .get_or_insert_default()
            .before
            .extend([format!("call cufo_acc_at({mention})")].into_iter().chain(holder));
    }
}
