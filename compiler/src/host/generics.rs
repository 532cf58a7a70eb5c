//! Generic interfaces, which gfortran must see without what tells their procedures apart on the device.
//!
//! Device code leaves them altogether. A host procedure with device arguments moves to a generic of
//! its own, and the calls that resolve to it name that one.

use super::Rewriter;
use crate::problem::{Problem, Result};
use crate::sema::{Call, Class, Expr, Flags, ProcedureId, RecordId, ScopeId, SymbolId, Type, Via};
use crate::source::Span;
use crate::syntax::ast::{self, Interface, Space};

fn alias(id: ProcedureId) -> String {
    format!("cufo_specific_{}", id.0)
}

impl<'a> Rewriter<'_, 'a> {
    fn procedure_named(&self, name: &ast::Ident) -> Option<ProcedureId> {
        match self.program[self.program.lookup(self.scope, &name.name)?].class {
            Class::Procedure(id) => Some(id),
            _ => None,
        }
    }

    pub(super) fn runs_on_host(&self, name: &ast::Ident) -> bool {
        self.procedure_named(name).is_none_or(|id| self.program[id].target().runs_on_host())
    }

    /// Whether cufo must resolve the calls of a specific, as gfortran would not see what tells it apart.
    fn leaves_generic(&self, id: ProcedureId) -> bool {
        let mut dummies = self.program[id].dummies.iter().map(|&dummy| &self.program[dummy]);
        self.program[self.program[id].scope].builtin
            || dummies.any(|dummy| !matches!(dummy.space, Space::Host | Space::Pinned) || !dummy.ignored.is_empty())
    }

    /// The procedure of this name, if it must leave its generic.
    fn leaving(&self, name: &ast::Ident) -> Option<ProcedureId> {
        self.procedure_named(name).filter(|&id| self.leaves_generic(id))
    }

    /// Whether gfortran is left with nothing of this name in `scope`, so that no list may mention it.
    fn is_erased(&self, scope: ScopeId, name: &str) -> bool {
        let procedure =
            |symbol: SymbolId| if let Class::Procedure(id) = self.program[symbol].class { Some(id) } else { None };
        let on_device = |id: ProcedureId| !self.program[id].target().runs_on_host();
        let leaves = |&symbol: &SymbolId| procedure(symbol).is_some_and(|id| on_device(id) || self.leaves_generic(id));
        match (self.program.lookup(scope, name), self.program.generic(scope, name)) {
            (None, None) => self.program[scope].builtin && self.program.is_device_name(name),
            (symbol, generic) => {
                symbol.is_none_or(|symbol| procedure(symbol).is_some_and(on_device))
                    && generic.iter().flatten().all(leaves)
            }
        }
    }

    pub(super) fn use_statement(&mut self, line: Span, statement: &ast::Use) {
        let Some(module) = self.program.module(&statement.module.name) else { return };
        let name = self.module_name(&statement.module.name);
        if name != statement.module.name {
            self.host.edits.replace(statement.module.span, &name);
        }
        // gfortran refuses an external procedure that sees its own interface.
        let own = self.program[self.scope]
            .procedure
            .filter(|_| self.program[self.scope].parent.is_none())
            .map(|id| self.program[id].name());
        let is_described = |name: &&ast::Name| {
            self.program.exports(module, name)
                && self.program.lookup(module, name).is_some_and(
                    |id| matches!(self.program[id].class, Class::Procedure(id) if self.program[id].interface),
                )
        };
        if let Some(own) = own.filter(is_described).filter(|_| !statement.only && statement.names.is_empty()) {
            self.host.edits.replace(line, format!("use {name}, cufo_self => {own}"));
        }
        // Without `only`, a rename also hides the old name, which a device procedure still has.
        let hides = |name: &str| !statement.only && self.program.lookup(module, name).is_some();
        let kept =
            statement.names.iter().filter(|(_, remote)| hides(&remote.name) || !self.is_erased(module, &remote.name));
        let kept: Vec<_> = kept.map(|(local, remote)| self.render(local.span.to(remote.span))).collect();
        if kept.len() < statement.names.len() {
            let separator = if statement.only {
                ", only:"
            } else if kept.is_empty() {
                ""
            } else {
                ","
            };
            self.host.edits.replace(line, format!("use {name}{separator} {}", kept.join(", ")));
        }
    }

    /// `public` or `private` with a list.
    pub(super) fn access_statement(&mut self, line: Span, keyword: Span, entities: &[ast::Entity]) {
        let has_stub = |name: &ast::Ident| {
            self.procedure_named(name).is_some_and(|id| {
                !self.program[id].interface && self.program[self.program[id].scope].parent == Some(self.scope)
            })
        };
        let kept =
            entities.iter().filter(|entity| has_stub(&entity.name) || !self.is_erased(self.scope, &entity.name.name));
        let kept: Vec<_> =
            kept.map(|entity| format!("{} :: {}", self.text(keyword), self.render(entity.name.span))).collect();
        if kept.len() < entities.len() {
            self.host.edits.replace(line, kept.join("\n"));
        }
    }

    /// `whole` is the span of the block.
    pub(super) fn interface(&mut self, interface: &'a Interface, whole: Span) {
        let Some(generic) = &interface.generic else { return interface.bodies.iter().for_each(|body| self.unit(body)) };
        let mut moved = Vec::new();
        // The block is closed before such a procedure and opened again after it.
        let reopen = format!("end interface\ninterface {}", self.text(generic.span));
        let mut open = |id: ProcedureId| {
            moved.push(id);
            format!("end interface\ninterface {}", alias(id))
        };
        for body in &interface.bodies {
            if !body.header.target.runs_on_host() {
                self.host.edits.replace(body.span, "");
                continue;
            }
            self.unit(body);
            if let Some(id) = self.leaving(&body.header.name) {
                self.host.edits.insert_before(body.span, [open(id)]);
                self.host.edits.insert_after(body.span, [reopen.clone()]);
            }
        }
        for (span, names) in &interface.lists {
            if names.iter().all(|name| self.runs_on_host(name) && self.leaving(name).is_none()) {
                continue;
            }
            let kept = names.iter().filter(|name| self.runs_on_host(name)).map(|name| match self.leaving(name) {
                Some(id)
                    if self
                        .host
                        .aliases
                        .get(&id)
                        .is_some_and(|&home| home == self.scope || self.program.is_module(home)) =>
                {
                    String::new()
                }
                Some(id) => format!("{}\nprocedure {}\n{reopen}", open(id), name.name),
                None => format!("procedure {}", name.name),
            });
            let kept = itertools::join(kept, "\n");
            self.host.edits.replace(*span, kept);
        }
        if self.program.is_module(self.scope) {
            self.host.edits.insert_after(whole, moved.iter().map(|&id| format!("public :: {}", alias(id))));
        }
        self.host.aliases.extend(moved.into_iter().map(|id| (id, self.scope)));
    }

    /// Takes from a type's generic binding the specifics that only memory tells from an earlier one, and names them.
    pub(super) fn move_twins(
        &mut self,
        record: RecordId,
        generic: &ast::Ident,
        specifics: &[ast::Ident],
        definition: Span,
    ) -> Result<Vec<ast::Name>> {
        let bound = |name| self.program.bindings(Type::Record(record), name).into_iter().map(|(id, _)| id);
        let signature = |id: ProcedureId| {
            let dummies = self.program[id].dummies.iter().map(|&dummy| &self.program[dummy]);
            dummies.map(|it| (Some(it.ty).filter(|_| !it.has(Flags::POLYMORPHIC)), it.rank())).collect::<Vec<_>>()
        };
        let is_twin = |id: ProcedureId| {
            let earlier = bound(&generic.name).take_while(|&other| other != id);
            let mut alike = earlier.filter(|&it| self.program[it].target().runs_on_host());
            self.program[id].target().runs_on_host()
                && alike
                    .any(|it| signature(it) == signature(id) && (self.leaves_generic(it) || self.leaves_generic(id)))
        };
        let twins = specifics.iter().filter_map(|name| Some((name, bound(&name.name).find(|&id| is_twin(id))?)));
        let twins: Vec<_> = twins.collect();
        for &(name, id) in &twins {
            if self.program.is_overridden(record, id) {
                return Err(Problem::unsupported(name.span, "overriding a binding that its generic picks by memory"));
            }
            self.host.twins.insert((generic.name.clone(), id));
            if self.host.aliases.insert(id, self.scope).is_none() {
                let (alias, name) = (alias(id), self.program[id].name());
                let block = format!("interface {alias}\nprocedure {name}\nend interface\npublic :: {alias}");
                self.host.edits.insert_after(definition, [block]);
            }
        }
        Ok(twins.into_iter().map(|(name, _)| name.name.clone()).collect())
    }

    /// Redirects a call that resolved to a moved procedure, once its arguments are rewritten.
    pub(super) fn redirect(&mut self, call: &Call, expr: &Expr, is_function: bool) {
        let is_twin = |id| self.host.twins.contains(&(self.text(call.name).to_ascii_lowercase().into(), id));
        let moved = call.procedure.filter(|&id| call.via == Via::Generic || (call.via == Via::Binding && is_twin(id)));
        let moved = moved.and_then(|id| self.host.aliases.get_key_value(&id));
        let Some((&id, &home)) = moved else { return };
        let (module, unit) = (self.program[home].unit, self.program[self.program.unit_scope(self.scope)].unit);
        if let (Some(module), Some(unit), false) =
            (module, unit, self.program.enclosing(self.scope).any(|scope| scope == home))
        {
            self.host
                .edits
                .import(unit, format!("use {}, only: {}", self.module_name(&module.header.name.name), alias(id)));
        }
        let is_assignment = !is_function && call.name == expr.span;
        if call.via == Via::Binding {
            let pairs = self.program[id].dummies.iter().zip(&call.args);
            let args = pairs.filter_map(|(&dummy, actual)| {
                Some(format!("{}={}", self.program[dummy].name, self.render(actual.as_ref()?.span)))
            });
            let text =
                format!("{}{}({})", if is_function { "" } else { "call " }, alias(id), itertools::join(args, ", "));
            self.host.edits.replace(expr.span, text);
        } else if is_assignment || !self.text(call.name).starts_with(char::is_alphabetic) {
            let operands = itertools::join(call.args.iter().flatten().map(|operand| self.render(operand.span)), ", ");
            self.host
                .edits
                .replace(expr.span, format!("{}{}({operands})", if is_assignment { "call " } else { "" }, alias(id)));
        } else {
            self.host.edits.replace(call.name, alias(id));
        }
    }
}
