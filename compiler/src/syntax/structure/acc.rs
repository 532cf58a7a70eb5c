//! Gives OpenACC's directives the statements that they apply to.

use super::{Builder, Item, ItemKind};
use crate::problem::{Problem, Result};
use crate::syntax::acc::{Construct, Directive, Key, Kind};
use crate::syntax::ast::{Site, Spec, Stmt, StmtKind};

impl Builder {
    /// `of_loop` is the second half of a combined directive.
    pub(super) fn acc(
        &mut self,
        site: Site,
        directive: Directive,
        of_loop: Option<Box<Directive>>,
    ) -> Result<StmtKind> {
        let kind = directive.kind;
        let (body, end) = match (kind, of_loop) {
            (Kind::Declare | Kind::Routine, _) => return Ok(StmtKind::Spec(Spec::Acc(Box::new(directive)))),
            (_, Some(of_loop)) => {
                let nest = Stmt { site, kind: self.acc(site, *of_loop, None)? };
                (vec![nest], self.optional_end(kind, true).or_else(|| self.optional_end(kind, false)))
            }
            (Kind::Loop, _) => {
                let nest = self.statement()?.filter(|nest| nest.as_loop().is_some());
                let nest =
                    nest.ok_or_else(|| Problem::syntax(site.span, "expected a `do` loop after this directive"))?;
                (vec![nest], self.optional_end(kind, false))
            }
            (Kind::Atomic, _) => {
                (self.assignments(site, 1 + usize::from(directive.has(Key::Capture)))?, self.optional_end(kind, false))
            }
            (Kind::Parallel | Kind::Kernels | Kind::Serial | Kind::Data | Kind::HostData, _) => {
                let unclosed =
                    || Problem::syntax(site.span, format!("no `!$acc end {}` closes this construct", kind.name()));
                let body = self.block(None)?;
                let end =
                    self.optional_end(kind, false).or_else(|| self.optional_end(kind, true)).ok_or_else(unclosed)?;
                self.last_label = None;
                (body, Some(end))
            }
            _ => (Vec::new(), None),
        };
        Ok(StmtKind::Acc(Box::new(Construct { directive, body, end })))
    }

    fn assignments(&mut self, site: Site, count: usize) -> Result<Vec<Stmt>> {
        let wanted = if count == 1 { "an assignment" } else { "two assignments" };
        let mut next = || {
            let stmt = self.statement()?.filter(|stmt| matches!(stmt.kind, StmtKind::Assign(..)));
            stmt.ok_or_else(|| Problem::syntax(site.span, format!("expected {wanted} after this directive")))
        };
        (0..count).map(|_| next()).collect()
    }

    fn optional_end(&mut self, kind: Kind, combined: bool) -> Option<Site> {
        // The label before it may end further loops.
        let label = self.last_label;
        let end = self.next_if(
            |next| matches!(*next, ItemKind::AccEnd(found, with_loop) if (found, with_loop) == (kind, combined)),
        );
        self.last_label = label;
        end.map(|end| end.site)
    }

    /// The `routine` directives that stand just before a procedure, and count as its own.
    pub(super) fn routines(&mut self) -> Vec<Stmt> {
        let mut found = Vec::new();
        while let Some(Item { site, kind: ItemKind::Acc(directive, _) }) =
            self.next_if(|next| matches!(next, ItemKind::Acc(directive, _) if directive.kind == Kind::Routine))
        {
            found.push(Stmt { site, kind: StmtKind::Spec(Spec::Acc(directive)) });
        }
        found
    }
}
