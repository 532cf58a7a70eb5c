//! OpenMP is gfortran's, but for the threads' own copies of device data, which it would make in host memory.

use super::allocate::{Clauses, bounds_of};
use super::{Rewriter, guarded};
use crate::problem::{Problem, Result};
use crate::sema::Flags;
use crate::syntax::ast::{Omp, Space, Stmt};

impl Rewriter<'_, '_> {
    /// `next` is the statement after the directive.
    pub(super) fn omp(&mut self, stmt: &Stmt, directive: &Omp, next: Option<&Stmt>) -> Result<()> {
        if directive.words.starts_with("target") && self.program.options.openmp_target {
            let problem = Problem::unsupported(stmt.site.span, "OpenMP's `target` on a GPU");
            return Err(problem.hint("plain -mp runs it on the host; for the GPU, use OpenACC"));
        }
        let mut statements = Vec::new();
        for (clause, name) in &directive.copied {
            let Some(id) = self.program.lookup(self.scope, &name.name) else { continue };
            let (symbol, text) = (&self.program[id], self.text(name.span));
            let is_placed =
                symbol.space.is_device() || (symbol.space == Space::Managed && !self.program.options.managed);
            if !is_placed || symbol.has(Flags::POINTER) {
                continue;
            } else if clause.name != "private" || !(symbol.is_dynamic() || self.is_relocated(id)) {
                let problem = Problem::unsupported(
                    name.span,
                    format!("this {} data in OpenMP's `{}`", symbol.space.keyword(), clause.name),
                );
                return Err(problem.hint("give each thread an allocatable of its own with `private`"));
            }
            let (variable, rank) = (self.program.name(self.scope, name)?, self.program[id].rank().unwrap_or(0));
            let held: Vec<_> =
                (1..=rank).map(|dim| [2 * dim - 1, 2 * dim].map(|at| format!("cufo_held({at})"))).collect();
            let keep = (rank > 0).then(|| format!("cufo_held = [{}]", bounds_of(text, rank).concat().join(", ")));
            let anew = keep.into_iter().chain([format!("deallocate({text})")]).chain(self.allocation(
                &self.object(&variable, text),
                held,
                &Clauses::default(),
            ));
            let anew = super::in_block(vec![format!("integer(8) :: cufo_held({})", 2 * rank)], anew.collect());
            statements.extend(guarded(&format!("{}({text})", self.routine("cufo_is_misplaced", variable.ty)), anew));
        }
        // After a directive for a loop, nothing may stand before the innermost loop that it is for.
        let mut nest =
            next.filter(|_| directive.words.contains("do") || directive.words.contains("loop")).and_then(Stmt::as_loop);
        while let Some(inner) =
            nest.and_then(|(it, _)| if let [only] = &it.arms[0].body[..] { only.as_loop() } else { None })
        {
            nest = Some(inner);
        }
        match nest {
            _ if statements.is_empty() => {}
            Some((construct, _)) => self.host.edits.insert_after(construct.arms[0].site.line, statements),
            None => self.host.edits.insert_after(stmt.site.line, statements),
        }
        Ok(())
    }
}
