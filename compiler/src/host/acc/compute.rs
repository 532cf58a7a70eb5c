//! Compute constructs, and `do concurrent` on the device.
//!
//! The user's statements stay, as what the host runs when the construct is not for the device. Both ways work on
//! copies of the scalars that must not change, or that may have their values on the device.

use itertools::Itertools;

use super::clauses::Named;
use super::{COMMIT, END};
use crate::host::{Rewriter, deferred_shape};
use crate::lower::{Plan, Region, Scalar, Used};
use crate::manifest::Action;
use crate::problem::{Problem, Result};
use crate::sema::{Flags, Need, SymbolId};
use crate::syntax::acc::{Directive, Key, Kind};
use crate::syntax::ast::{self, Stmt};

/// The variables that stand in for the user's within a construct.
#[derive(Default)]
struct Copies {
    declarations: Vec<String>,
    /// Pairs of the user's name and ours.
    names: Vec<String>,
    before: Vec<String>,
    after: Vec<String>,
}

impl<'a> Rewriter<'_, 'a> {
    /// Whether a statement is a `do concurrent` for the device.
    pub(in crate::host) fn is_offloaded(&mut self, stmt: &Stmt) -> bool {
        let is_wanted = self.program.options.stdpar
            && !self.acc.is_fallback
            && matches!(stmt.as_loop(), Some((_, ast::LoopControl::Concurrent(_))));
        if is_wanted && self.must_be_pure {
            let problem = Problem::device(
                stmt.site.span,
                "in a pure procedure, `do concurrent` runs on the host, with the host's data",
            );
            self.program.problems.push(problem.into_warning());
        }
        is_wanted && !self.must_be_pure
    }

    pub(in crate::host) fn compute(&mut self, stmt: &'a Stmt) -> Result<()> {
        // Within `host_data` too, the present table finds the device's copies.
        let on_device = std::mem::take(&mut self.program.on_device);
        let rewritten =
            Region::new(self.program, self.scope, stmt, &self.acc.data).and_then(|region| self.offload(stmt, &region));
        self.program.on_device = on_device;
        rewritten
    }

    fn offload(&mut self, stmt: &'a Stmt, region: &Region<'a>) -> Result<()> {
        let mark = self.program.problems.mark();
        let mut before = self.opening(region.directive)?;
        let is_named = |item: &ast::Expr| {
            item.root()
                .and_then(|it| self.program.lookup(self.scope, &it.name))
                .is_none_or(|id| region.named.contains(&id))
        };
        let results: Vec<_> = region
            .directive
            .iter()
            .flat_map(|it| it.args(Key::Copy))
            .filter(|it| !is_named(it))
            .map(|it| it.span)
            .collect();
        before.extend(
            region
                .directive
                .map(|it| self.clauses(it, |item| !results.contains(&item.span)))
                .transpose()?
                .unwrap_or_default(),
        );
        let mut plan = self.device.plan(self.program, region)?;
        if self.program.problems.errors_since(mark) {
            return Ok(());
        }
        for remark in std::mem::take(&mut plan.remarks) {
            match remark.is_warning {
                true => self.program.problems.push(Problem::device(remark.span, remark.text).into_warning()),
                false => self.inform(remark.span, &remark.text),
            }
        }
        let default = region
            .directive
            .into_iter()
            .chain(self.acc.data.iter().rev().copied())
            .find_map(|it| it.word(Key::Default));
        if default.is_some_and(|it| it.name == "none") {
            self.require_clauses(region, &plan);
        }
        let mut copies = Copies::default();
        plan.scalars.iter().for_each(|scalar| self.copy_scalar(region, scalar, &mut copies));
        region.private.iter().for_each(|&(id, has_value)| self.copy_array(id, has_value, &mut copies));
        let mut implied = Vec::new();
        for used in &plan.data {
            implied.extend(self.implied(region, used, default.is_some_and(|it| it.name == "present"))?);
        }
        implied.extend((!implied.is_empty()).then(|| COMMIT.into()));
        let closing = region.directive.map_or(Ok(vec![END.into()]), |it| self.closing(it))?;
        let refusal = format!("call cufo_acc_refuse({})", self.site());
        // The statements' own edits are for the host's copy.
        let edits = std::mem::take(&mut self.host.edits);
        let steps = self.steps(&plan.steps);
        self.host.edits = edits;
        let has_names = !copies.names.is_empty();
        let associate = has_names.then(|| format!("associate ({})", copies.names.join(", ")));
        let label = stmt.site.label.map(|label| format!("{label} continue"));
        let opening = label
            .into_iter()
            .chain(["block".into()])
            .chain(copies.declarations)
            .chain(before)
            .chain(copies.before)
            .chain(associate);
        let opening = opening
            .chain(implied)
            .chain(["if (cufo_acc_offloads()) then".into()])
            .chain(steps?)
            .chain(["else".into()])
            .collect_vec();
        let ending = ["end if".to_owned()]
            .into_iter()
            .chain(has_names.then(|| "end associate".into()))
            .chain(copies.after)
            .chain(closing)
            .chain(["end block".into()]);
        self.host.edits.insert_before(stmt.site.line, opening);
        if plan.needs_device {
            self.host.edits.replace(stmt.extent(), refusal);
        } else {
            if stmt.site.label.is_some() {
                self.host.edits.replace(crate::source::Span { hi: stmt.site.span.lo, ..stmt.site.line }, "");
            }
            self.fall_back(region.body);
        }
        self.host.edits.insert_after(stmt.extent(), ending);
        Ok(())
    }

    fn fall_back(&mut self, body: &'a [Stmt]) {
        let was = std::mem::replace(&mut self.acc.is_fallback, true);
        self.block(body);
        self.acc.is_fallback = was;
    }

    /// `default(none)`.
    fn require_clauses(&mut self, region: &Region, plan: &Plan) {
        let data = plan.data.iter().filter_map(|it| Some((it.variable.source.as_ref()?.symbol?, it.variable.span)));
        for (id, span) in plan.scalars.iter().map(|it| (it.symbol, it.span)).chain(data) {
            let (symbol, name) = (&self.program[id], self.program.cooked.spelling(span));
            let has_clause = region.named.contains(&id) || region.is_private(id) || symbol.has(Flags::DECLARED);
            if !has_clause && !region.counters.contains(&*name) && !region.reduced.contains(&*name) {
                self.program.problems.push(Problem::device(
                    span,
                    format!("under `default(none)`, `{}` needs a data clause", symbol.name),
                ));
            }
        }
    }

    fn copy_scalar(&mut self, region: &Region, scalar: &Scalar, copies: &mut Copies) {
        let (text, name) = (&scalar.text, scalar.text.to_ascii_lowercase());
        let is_stated = region.is_private(scalar.symbol) || is_private_to_outer_loop(region.body, &name);
        let is_shared =
            !is_stated && (region.kind == Kind::Kernels || scalar.reduced || region.reduced.contains(&*name));
        let need = scalar
            .written
            .filter(|_| !is_shared)
            .map_or(Need::No, |_| self.program.need_after(self.scope, region.span, &name));
        let is_counter = region.counters.contains(&*name);
        // Where the readers cannot be followed, a dummy, or a value that the construct has no use for, is meant for them.
        let is_meant =
            || self.program[scalar.symbol].has(Flags::DUMMY) || !crate::syntax::walk::reads(region.body, &name);
        let is_missed = need == Need::Yes || (need == Need::Perhaps && is_meant());
        if let Some(span) = scalar.written.filter(|_| is_missed && !is_stated && !is_counter) {
            let message = format!(
                "`{text}` is private to this `{}` construct, so the host will not see this value",
                region.kind.name()
            );
            self.program.problems.push(
                Problem::device(span, message)
                    .hint(format!("add `copy({text})` to have it back, or `firstprivate({text})` if this is meant"))
                    .into_warning(),
            );
        }
        if !(scalar.travels && (is_shared || scalar.written.is_some())) && (need == Need::No || is_counter) {
            return;
        }
        let own = self.copy_of(scalar.symbol, text, 0, copies);
        if !is_shared {
            let is_there = self.has_value(scalar.symbol, text);
            return copies
                .before
                .push(format!("{}{own} = {text}", is_there.map(|test| format!("if ({test}) ")).unwrap_or_default()));
        }
        copies.before.push(format!("call cufo_acc_load({own}, {text})"));
        if scalar.written.is_some() {
            copies.after.push(format!("call cufo_acc_store({text}, {own})"));
            if !is_counter && region.directive.is_none_or(|it| !it.args(Key::Copy).any(|arg| arg.mentions(&name))) {
                self.inform(self.span, &format!("implicit copy({text}), unless it is present"));
            }
        }
    }

    /// The test of whether a variable has any data, if it may have none.
    fn has_value(&self, id: SymbolId, text: &str) -> Option<String> {
        let tests = [(Flags::OPTIONAL, "present"), (Flags::ALLOCATABLE, "allocated"), (Flags::POINTER, "associated")];
        tests.into_iter().find(|&(flag, _)| self.program[id].has(flag)).map(|(_, test)| format!("cufo_{test}({text})"))
    }

    fn copy_of(&mut self, id: SymbolId, text: &str, rank: usize, copies: &mut Copies) -> String {
        let (own, symbol) = (format!("cufo_own_{}", copies.declarations.len()), &self.program[id]);
        let ty =
            symbol.length.map_or_else(|| self.program.type_name(symbol.ty), |length| format!("character({length})"));
        copies.declarations.push(format!(
            "{ty}{}, target :: {own}{}",
            if rank > 0 { ", allocatable" } else { "" },
            deferred_shape(rank)
        ));
        copies.names.push(format!("{text} => {own}"));
        own
    }

    fn copy_array(&mut self, id: SymbolId, has_value: bool, copies: &mut Copies) {
        let (symbol, text) = (&self.program[id], self.program.spelling(id));
        let Some(rank @ 1..) = symbol.rank().filter(|_| !symbol.space.is_device()) else { return };
        let own = self.copy_of(id, text, rank, copies);
        let bounds = crate::host::allocate::listed(&crate::host::allocate::bounds_of(text, rank));
        let allocation =
            format!("allocate({own}{bounds}{})", if has_value { format!(", source={text}") } else { String::new() });
        copies.before.extend(match self.has_value(id, text) {
            Some(test) => vec![
                format!("if ({test}) then"),
                allocation,
                "else".into(),
                format!("allocate({own}({}))", vec!["0"; rank].join(",")),
                "end if".into(),
            ],
            None => vec![allocation],
        });
    }

    /// The action for data that the construct uses, unless it has a clause for just that.
    fn implied(
        &mut self,
        region: &Region,
        Used { variable, reach }: &Used,
        must_be_present: bool,
    ) -> Result<Vec<String>> {
        let Some((source, root)) = variable.source.as_ref().and_then(|it| Some((it, it.symbol?))) else {
            return Ok(Vec::new());
        };
        let (text, rank, spelling) = (&source.text, variable.shape.rank(), self.program.cooked.spelling(variable.span));
        let is_it = |item: &ast::Expr| {
            let whole = if let ast::ExprKind::Apply(whole, _) = &item.kind { whole } else { item };
            [item.span, whole.span].iter().any(|&span| self.program.cooked.spelling(span) == spelling)
        };
        let names_it = |directive: &Directive| directive.data().any(is_it);
        // Even then the runtime can check that the clause covers what is used.
        let is_own = region.directive.is_some_and(names_it);
        if is_own && !region.is_private(root) && !reach.as_ref().is_some_and(|it| it.exact) {
            return Ok(Vec::new());
        }
        let is_stated =
            is_own || self.acc.data.iter().any(|it| names_it(it)) || self.program[root].has(Flags::DECLARED);
        let mut named = Named { text, ty: variable.ty, rank, is_open: variable.open, part: Vec::new() };
        if let Some(&(_, has_value)) = region.private.iter().find(|(id, _)| *id == root) {
            return Ok(vec![self.request(
                &named,
                Action::Hold { copy_in: has_value || !variable.written, copy_out: false, zero: false },
            )]);
        }
        named.part = reach.iter().flat_map(|it| it.ranges.iter().flatten().cloned()).collect();
        let action = Action::Use {
            copy_out: variable.written && !is_own,
            exact: reach.as_ref().is_some_and(|it| it.exact),
            must_be_present: must_be_present && (rank > 0 || variable.ty.kind().is_none()),
            is_stated,
        };
        if !is_stated && self.program[root].space != ast::Space::Managed {
            let bounds = match reach {
                Some(reach) => format!("({}{})", ":,".repeat(rank - 1), reach.shown()),
                None => self.shown_bounds(Some(root).filter(|_| !text.contains('%')), rank),
            };
            self.inform(
                self.span,
                &match (must_be_present && rank > 0, variable.written) {
                    (true, _) => format!("implicit present({text}{bounds})"),
                    (_, written) => format!(
                        "implicit {}({text}{bounds}), unless it is present",
                        if written { "copy" } else { "copyin" }
                    ),
                },
            );
        }
        self.make_target(root);
        let mut statements = if text.contains('%') { Vec::new() } else { self.declared_variable(root, text) };
        statements.push(self.request(&named, action));
        Ok(self.if_present(Some(root), text, statements))
    }
}

/// Whether an outermost loop of a construct has a name in its `private` clause, and nothing else there mentions it.
fn is_private_to_outer_loop(body: &[Stmt], name: &str) -> bool {
    let is_private = |stmt: &Stmt| matches!(&stmt.kind, ast::StmtKind::Acc(it) if it.directive.args(Key::Private).any(|arg| arg.mentions(name)));
    let mentions = |stmt: &Stmt| {
        crate::syntax::walk::flatten(std::slice::from_ref(stmt))
            .iter()
            .flat_map(|it| it.exprs())
            .any(|it| it.mentions(name))
    };
    body.iter().any(is_private) && body.iter().all(|stmt| is_private(stmt) || !mentions(stmt))
}
