//! What OpenACC's `declare` and `routine` say about variables and procedures.

use super::*;
use crate::problem::Problem;
use crate::syntax::acc::{Key, Kind};

impl<'a> Program<'a> {
    pub(super) fn directive(&mut self, scope: ScopeId, directive: &'a Directive) {
        if directive.kind == Kind::Routine {
            return self.note_routine(scope, directive);
        }
        for clause in &directive.clauses {
            for name in clause.args.iter().filter_map(ast::Expr::root) {
                let symbol = self.resolve(scope, name);
                // What a procedure says of another scope's variable holds only during its call.
                let is_own =
                    |id: SymbolId| self[id].is_variable() && (self[id].scope == scope || self.is_module(scope));
                if let Some(symbol) = symbol.as_ref().ok().copied().filter(|&id| is_own(id)) {
                    self[symbol].flags |= Flags::DECLARED;
                    self[symbol].flags.set(Flags::LINKED, clause.key == Key::Link);
                }
                self.problems.note(symbol);
            }
        }
    }

    fn note_routine(&mut self, scope: ScopeId, directive: &'a Directive) {
        let own = self[scope].procedure.map(|id| (self[id].name().clone(), self[id].interface));
        match (directive.word(Key::Name).map(|it| it.name.clone()), own) {
            (named, Some((own, false))) if named.as_ref().is_none_or(|named| *named == own) => {
                self[scope].routine = Some(directive)
            }
            (Some(name), _) | (None, Some((name, _))) => _ = self.routines.insert(name, directive),
            (None, None) => self.problems.push(
                Problem::syntax(directive.span, "`routine` is for a procedure")
                    .hint("move it into the procedure, or name one"),
            ),
        }
    }

    pub fn routine(&self, id: ProcedureId) -> Option<&'a Directive> {
        self[self[id].scope].routine.or_else(|| self.routines.get(self[id].name()).copied())
    }

    /// The procedure that device code calls in the place of this one.
    pub fn bound_on_device(&self, id: ProcedureId) -> crate::problem::Result<ProcedureId> {
        let Some(bound) = self.routine(id).and_then(|routine| routine.args(Key::Bind).next()) else { return Ok(id) };
        let name = match &bound.kind {
            ast::ExprKind::String(text) => text.trim_end_matches('_').to_ascii_lowercase(),
            _ => self.cooked.spelling(bound.span),
        };
        let visible = self.lookup(self[id].scope, &name).and_then(|symbol| match self[symbol].class {
            Class::Procedure(other) => Some(other),
            _ => None,
        });
        let other = visible.or_else(|| self.externals.get(&*name).copied());
        let other =
            other.ok_or_else(|| Problem::name(bound.span, format!("no source defines the procedure `{name}`")))?;
        match self[other].dummies.len() == self[id].dummies.len() {
            true => Ok(other),
            false => {
                Err(Problem::typing(bound.span, format!("`{name}` takes other arguments than `{}`", self[id].name())))
            }
        }
    }

    /// Whether a procedure is one of the module `openacc`.
    pub fn is_openacc(&self, id: ProcedureId) -> bool {
        self[self[id].scope].builtin && self[self[id].scope].parent == self.module("openacc")
    }
}
