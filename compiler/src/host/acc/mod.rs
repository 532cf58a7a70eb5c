//! OpenACC in host code. Each directive becomes calls between `cufo_acc_begin` and `cufo_acc_end`.

mod clauses;
mod compute;
mod declare;
mod host_data;
mod steps;

use super::Rewriter;
use crate::problem::{Problem, Result};
use crate::source::Span;
use crate::syntax::acc::{Construct, Directive, Key, Kind};
use crate::syntax::ast::{self, Stmt};
use crate::syntax::walk::escape;

const COMMIT: &str = "call cufo_acc_commit()";
const END: &str = "call cufo_acc_end()";

/// Where in OpenACC's constructs the rewriter is.
#[derive(Default)]
pub(super) struct Within<'a> {
    /// The data constructs and `declare` directives around the statement.
    data: Vec<&'a Directive>,
    /// Whether it is in the host's own copy of a compute construct.
    is_fallback: bool,
    /// Whether the procedure holds device data until it returns.
    holds: bool,
}

impl<'a> Rewriter<'_, 'a> {
    pub(super) fn directive(&mut self, stmt: &'a Stmt, construct: &'a Construct) -> Result<()> {
        let (directive, line) = (&construct.directive, stmt.site.line);
        match directive.kind {
            // These mean nothing to one thread of the host.
            Kind::Loop | Kind::Atomic | Kind::Cache => {
                self.block(&construct.body);
                return Ok(());
            }
            _ if self.must_be_pure => {
                return Err(Problem::device(directive.span, "this directive cannot stand in pure code"));
            }
            kind if kind.is_compute() => return self.compute(stmt),
            _ => {}
        }
        if let Some(stmt) = escape(&construct.body) {
            return Err(Problem::device(
                stmt.site.span,
                format!("control cannot leave a `{}` construct other than at its end", directive.kind.name()),
            ));
        }
        let mut statements = self.opening(Some(directive))?;
        match directive.kind {
            Kind::HostData => return self.host_data(stmt, construct, statements),
            Kind::Set | Kind::Init | Kind::Shutdown => statements.extend(self.settings(directive)?),
            _ => statements.extend(self.clauses(directive, |_| true)?),
        }
        if directive.kind != Kind::Data {
            self.host.edits.insert_before(line, statements.into_iter().chain([END.into()]));
            return Ok(());
        }
        let closing = self.closing(directive)?;
        self.host.edits.insert_before(line, statements);
        self.acc.data.push(directive);
        self.block(&construct.body);
        self.acc.data.pop();
        self.host.edits.insert_after(stmt.extent(), closing);
        Ok(())
    }

    /// An integer expression of kind 8.
    fn integer(&mut self, syntax: &ast::Expr) -> Result<String> {
        let expr = self.program.expr(self.scope, syntax)?;
        if !(expr.ty.is_integer() || expr.ty == crate::sema::Type::Unknown) || expr.rank > Some(0) {
            return Err(Problem::typing(expr.span, format!("`{}` must be one integer here", self.text(expr.span))));
        }
        self.operand(syntax).map(|text| format!("cufo_int({text}, 8)"))
    }

    /// Begins a directive's work: says whether it is for the device, on which queue, and after which others.
    fn opening(&mut self, directive: Option<&Directive>) -> Result<Vec<String>> {
        let (mut tests, mut queue, mut waits) = (Vec::new(), "cufo_sync".to_owned(), Vec::new());
        for clause in directive.iter().flat_map(|it| &it.clauses) {
            match (clause.key, clause.args.first()) {
                (Key::If, Some(test)) => tests.push(format!("({})", self.condition(test)?)),
                (Key::OnHost, Some(test)) => tests.push(format!(".not. ({})", self.condition(test)?)),
                (Key::OnHost, None) => tests.push(".false.".into()),
                (Key::Async, None) => queue = "cufo_noval".into(),
                (Key::Async, Some(number)) => queue = self.integer(number)?,
                (Key::Wait, None) => waits.push("cufo_star".into()),
                (Key::Wait, _) => {
                    waits.extend(clause.args.iter().map(|it| self.integer(it)).collect::<Result<Vec<_>>>()?)
                }
                (Key::NumGangs | Key::NumWorkers | Key::VectorLength, _) => {
                    clause.args.iter().try_for_each(|it| self.integer(it).map(drop))?
                }
                _ => {}
            }
        }
        let test =
            if tests.is_empty() { ".true._1".into() } else { format!("cufo_logical({}, 1)", tests.join(" .and. ")) };
        let begin = format!("call cufo_acc_begin({}, {test}, {queue})", self.site());
        Ok(std::iter::once(begin).chain(waits.iter().map(|queue| format!("call cufo_acc_wait({queue})"))).collect())
    }

    /// Begins work of our own, on the queue of the construct that it is in or on none.
    fn plain_opening(&mut self, queue: &str) -> String {
        format!("call cufo_acc_begin({}, .true._1, {queue})", self.site())
    }

    fn settings(&mut self, directive: &Directive) -> Result<Vec<String>> {
        let mut value = |key| directive.args(key).next().map_or(Ok("cufo_star".into()), |arg| self.integer(arg));
        let (number, queue) = (value(Key::DeviceNum)?, value(Key::DefaultAsync)?);
        let is_host = |name: &ast::Ident| matches!(&*name.name, "host" | "multicore");
        let kinds: Vec<_> = directive.args(Key::DeviceType).filter_map(ast::Expr::name).collect();
        if let Some(other) = kinds.iter().find(|it| it.name == "radeon") {
            return Err(Problem::device(other.span, "cufo has no device of this type"));
        }
        let kind = match kinds.iter().all(|it| is_host(it)) {
            _ if kinds.is_empty() => "cufo_acc_current",
            true => "cufo_acc_host",
            false => "cufo_acc_gpu",
        };
        let mut statements = vec![format!("call cufo_acc_{}({kind}, {number})", directive.kind.name())];
        statements.extend(directive.has(Key::DefaultAsync).then(|| format!("call cufo_acc_default_queue({queue})")));
        Ok(statements)
    }

    /// What `-Minfo` shows.
    fn inform(&mut self, span: Span, text: &str) {
        if self.program.options.info {
            let unit = self.program[self.program.unit_scope(self.scope)].unit;
            let procedure = unit.map_or("", |unit| &unit.header.name.name);
            self.program.problems.push(Problem::info(span, format!("{procedure}: {text}")));
        }
    }
}
