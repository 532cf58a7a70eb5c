//! Whether the value that a statement leaves in a scalar is used afterwards.

use super::*;
use crate::syntax::acc::Key;
use crate::syntax::ast::{Head, Stmt, StmtKind, UnitKind};
use crate::syntax::walk::flatten;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    No,
    /// Code that cannot be followed from here may read it.
    Perhaps,
    Yes,
}

/// What happens to the value first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Read,
    Replaced,
    Kept,
}

struct Search<'s> {
    name: &'s str,
    /// Whether some path may have jumped past the statements that come next.
    jumped: bool,
    /// Whether it may have gone to a label.
    lost: bool,
}

impl Search<'_> {
    fn block(&mut self, body: &[Stmt]) -> Fate {
        body.iter().map(|stmt| self.statement(stmt)).find(|&fate| fate != Fate::Kept).unwrap_or(Fate::Kept)
    }

    fn statement(&mut self, stmt: &Stmt) -> Fate {
        let (name, replaced) = (self.name, if self.jumped { Fate::Kept } else { Fate::Replaced });
        let heads = stmt.heads();
        let counters = || heads.iter().flat_map(|head| head.counters());
        match &stmt.kind {
            // The index of a `forall` or a `do concurrent` is a variable of its own.
            _ if counters().any(|counter| counter.variable.name == name) => {
                return match counters().flat_map(ast::Counter::bounds).any(|bound| bound.mentions(name)) {
                    true => Fate::Read,
                    false if matches!(heads[0], Head::Do(_, ast::LoopControl::Counted(_))) => replaced,
                    false => Fate::Kept,
                };
            }
            StmtKind::Assign(target, value) if target.name().is_some_and(|it| it.name == name) => {
                return if value.mentions(name) { Fate::Read } else { replaced };
            }
            StmtKind::Acc(construct) if construct.directive.args(Key::Private).any(|arg| arg.mentions(name)) => {
                return Fate::Kept;
            }
            _ if stmt.exprs().iter().any(|expr| expr.mentions(name)) => return Fate::Read,
            StmtKind::Exit(_) | StmtKind::Cycle(_) | StmtKind::Return(_) => self.jumped = true,
            _ if !stmt.destinations().is_empty() => (self.jumped, self.lost) = (true, true),
            _ => {}
        }
        let fates: Vec<_> = stmt.bodies().into_iter().map(|body| self.block(body)).collect();
        let takes_one = matches!(heads.last(), Some(Head::Else | Head::Block | Head::Associate(_)));
        match fates.contains(&Fate::Read) {
            true => Fate::Read,
            false if takes_one && fates.iter().all(|&fate| fate == Fate::Replaced) => Fate::Replaced,
            false => Fate::Kept,
        }
    }

    /// From the end of the statements that cover `span` to the end of `body`, which they are in.
    fn after(&mut self, body: &[Stmt], span: Span) -> Fate {
        let next = body.partition_point(|stmt| stmt.site.line.lo < span.hi);
        let around = next
            .checked_sub(1)
            .map(|last| &body[last])
            .filter(|stmt| stmt.site.line.lo < span.lo || stmt.extent().hi > span.hi);
        let holds = |body: &&[Stmt]| {
            body.first()
                .zip(body.last())
                .is_some_and(|(first, last)| first.site.line.lo <= span.lo && span.hi <= last.extent().hi)
        };
        if let Some((stmt, inner)) = around.and_then(|stmt| Some((stmt, stmt.bodies().into_iter().find(holds)?))) {
            let fate = self.after(inner, span);
            if fate != Fate::Kept {
                return fate;
            }
            let is_tested =
                matches!(stmt.as_loop(), Some((_, ast::LoopControl::While(test))) if test.mentions(self.name));
            if is_tested || (stmt.as_loop().is_some() && self.block(inner) == Fate::Read) {
                return Fate::Read;
            }
        }
        self.block(&body[next..])
    }
}

impl Program<'_> {
    /// Whether the rest of `body` needs a value that the statements at `span` leave, or `beyond` if it is kept.
    pub fn need_within(body: &[Stmt], span: Span, name: &str, beyond: Need) -> Need {
        let mut search = Search { name, jumped: false, lost: false };
        match search.after(body, span) {
            Fate::Read => Need::Yes,
            Fate::Replaced => Need::No,
            Fate::Kept if search.lost => beyond.max(Need::Perhaps),
            Fate::Kept => beyond,
        }
    }

    /// Whether anything needs the value that the statements at `span` leave in a variable, known in `scope` as `name`.
    pub fn need_after(&self, scope: ScopeId, span: Span, name: &str) -> Need {
        let home = self.unit_scope(scope);
        let (Some(unit), Some(id)) = (self[home].unit, self.lookup(scope, name)) else { return Need::Perhaps };
        let symbol = &self[id];
        let is_inner = |stmt: &&Stmt| stmt.exprs().iter().any(|expr| expr.mentions(name));
        let inner_use = unit
            .children
            .iter()
            .any(|child| self.local(self.scope_of(child), name).is_none() && flatten(&child.body).iter().any(is_inner));
        if inner_use
            || symbol.has(Flags::TARGET | Flags::PLACED | Flags::VOLATILE)
            || !symbol.is_variable()
            || self.unit_scope(symbol.scope) != home
        {
            return Self::need_within(&unit.body, span, name, Need::No).max(Need::Perhaps);
        }
        let is_saved = symbol.has(Flags::SAVE | Flags::DATA) || symbol.init.is_some() || self[home].save_all;
        let at_return = match symbol.intent {
            _ if symbol.has(Flags::RESULT) => Need::Yes,
            _ if symbol.has(Flags::VALUE) => Need::No,
            Some(Intent::Out | Intent::InOut) => Need::Yes,
            _ if symbol.has(Flags::DUMMY) || (is_saved && unit.header.kind != UnitKind::Program) => Need::Perhaps,
            _ => Need::No,
        };
        Self::need_within(&unit.body, span, name, at_return)
    }
}
