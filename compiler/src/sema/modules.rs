//! Program units and what `use` carries between them.

use rustc_hash::FxHashSet;

use super::*;
use crate::problem::{Problem, Result};
use crate::syntax::ast::{Unit, UnitKind, Use};

/// Modules that come with gfortran, whose names only host code can use.
const HOST_MODULES: &[&str] = &["ieee_arithmetic", "ieee_exceptions", "ieee_features", "omp_lib", "omp_lib_kinds"];

/// Modules whose names, as far as cufo has them, device code sees anyway.
const DEVICE_MODULES: &[&str] = &["libm", "cudalibm", "wmma"];

/// Modules that come with nvfortran or beside it, and that cufo lacks.
const UNSUPPORTED_MODULES: &[&str] = &[
    "cublasxt",
    "cufftxt",
    "cusolverdn",
    "cusparse",
    "cutensor",
    "cutensor_v2",
    "cutensorex",
    "mpi",
    "mpi_f08",
    "nccl",
    "nvf_wmma",
    "nvshmem",
    "sort",
];

impl<'a> Program<'a> {
    /// Declares the units of one file, whose modules' dependencies are already declared.
    pub fn declare(&mut self, units: &'a [Unit], builtin: bool) {
        for unit in units {
            let (name, kind) = (&unit.header.name, unit.header.kind);
            let ancestor = unit.header.ancestor.as_ref().and_then(|ancestor| self.modules.get(&ancestor.name).copied());
            let scope = self.open_unit(unit, ancestor, false);
            self[scope].builtin = builtin;
            self[scope].open |= kind == UnitKind::Submodule && ancestor.is_none();
            self.declare_unit(scope, unit);
            let repeated = match (kind, self[scope].procedure) {
                (UnitKind::Module | UnitKind::Submodule, _) => {
                    self.modules.insert(name.name.clone(), scope).is_some_and(|earlier| !self[earlier].builtin)
                }
                (_, Some(procedure)) => self.externals.insert(name.name.clone(), procedure).is_some(),
                _ => false,
            };
            if repeated {
                self.problems.push(Problem::name(name.span, format!("`{}` is defined twice", name.name)));
            }
        }
    }

    /// Makes a unit's scope with its dummy arguments, so that others can refer to it.
    pub(super) fn open_unit(&mut self, unit: &'a Unit, parent: Option<ScopeId>, interface: bool) -> ScopeId {
        let header = &unit.header;
        let described = parent.filter(|_| header.kind == UnitKind::Procedure).and_then(|parent| {
            match self[self.lookup(parent, &header.name.name)?].class {
                Class::Procedure(described) => Some(self[described].scope),
                _ => None,
            }
        });
        let scope = self.new_scope(parent);
        self.unit_scopes.insert(unit.span.lo, scope);
        self[scope].unit = Some(unit);
        self[scope].on_device = header.target != Target::Host;
        let has_locals = matches!(header.kind, UnitKind::Subroutine | UnitKind::Function) && !interface;
        self[scope].save_all =
            self.options.save && has_locals && !header.pure && !header.recursive && !self[scope].builtin;
        // Under OpenMP gfortran would put a main program's arrays on the stack.
        self[scope].save_all |= self.options.openmp && header.kind == UnitKind::Program;
        if interface {
            self[scope].implicit = self.default_implicit();
        }
        if let Some(described) = described {
            self[scope].names = self[described].names.clone();
            if self[described].on_device {
                self.problems.push(
                    Problem::unsupported(header.name.span, "device code under `module procedure`")
                        .hint("repeat its heading and its declarations here"),
                );
            }
        }
        if matches!(header.kind, UnitKind::Subroutine | UnitKind::Function) {
            let id = ProcedureId(self.procedures.len() as u32);
            let mut add = |name, flags| {
                let symbol = self.add_symbol(scope, name, Class::Variable);
                self[symbol].flags = flags;
                symbol
            };
            let dummies = header.dummies.iter().map(|dummy| add(dummy, Flags::DUMMY)).collect();
            let result = header.result.as_ref().unwrap_or(&header.name);
            let result = (header.kind == UnitKind::Function).then(|| add(result, Flags::RESULT));
            if parent.is_none() && self.local(scope, &header.name.name).is_none() {
                self.add_symbol(scope, &header.name, Class::Procedure(id));
            }
            self.procedures.push(Procedure { unit, scope, dummies, result, interface });
            self[scope].procedure = Some(id);
        }
        scope
    }

    pub(super) fn declare_unit(&mut self, scope: ScopeId, unit: &'a Unit) {
        // Generic interfaces and bindings name procedures that are only defined further down.
        for child in &unit.children {
            let inner = self.open_unit(child, Some(scope), false);
            if let Some(procedure) = self[inner].procedure {
                self.add_symbol(scope, &child.header.name, Class::Procedure(procedure));
                // Its interface is in the module above.
                if unit.header.kind == UnitKind::Submodule && child.header.target != Target::Host {
                    self.externals.entry(child.header.name.name.clone()).or_insert(procedure);
                }
            }
        }
        self.declare_all(scope, &unit.body);
        for child in &unit.children {
            let inner = self.scope_of(child);
            (self[inner].implicit, self[inner].open) = (self[scope].implicit, self[scope].open);
            self.declare_unit(inner, child);
        }
    }

    /// Resolves the bounds that are not constant, which may call functions declared anywhere.
    pub fn finish(&mut self) {
        for scope in (0..self.scopes.len() as u32).map(ScopeId) {
            self.resolve_shapes(scope);
        }
    }

    pub(super) fn use_module(&mut self, scope: ScopeId, statement: &Use) -> Result<()> {
        let Use { module: name, only, names } = statement;
        let Some(module) = self.module(&name.name) else {
            self[scope].open |= !only;
            for (local, _) in names {
                self.add_symbol(scope, local, Class::Opaque);
            }
            return match name.name.as_str() {
                known
                    if HOST_MODULES.contains(&known) || self.options.site_modules.iter().any(|site| site == known) =>
                {
                    Ok(())
                }
                known if UNSUPPORTED_MODULES.contains(&known) => {
                    Err(Problem::unsupported(name.span, format!("the module `{known}`")))
                }
                other => Err(Problem::name(name.span, format!("no module `{other}` is defined before this statement"))
                    .hint("name the file that defines it among the sources")),
            };
        };
        if !only && Some(module) != self.module("cudadevice") {
            self[scope].open |= self[module].open;
            let all = self[module].names.keys().chain(self[module].generics.keys());
            let renamed = |name: &Name| names.iter().any(|(_, remote)| remote.name == *name);
            for name in all.filter(|name| !renamed(name)).cloned().collect::<Vec<_>>() {
                self.import(scope, module, &name, &name);
            }
        }
        for (local, remote) in names {
            if self.import(scope, module, &local.name, &remote.name) || remote.name.contains('(') {
                continue;
            }
            if self[module].builtin && local.name == remote.name && self.is_device_name(&remote.name) {
                continue;
            }
            self.add_symbol(scope, local, Class::Opaque);
            let spelling = self.cooked.text(remote.span);
            if self[module].builtin && !name.name.starts_with("iso_") {
                self.problems.push(Problem::unsupported(remote.span, format!("`{spelling}` from {}", name.name)));
            } else if !self[module].open && !self[module].builtin {
                self.problems.push(Problem::name(remote.span, format!("`{}` has no public `{spelling}`", name.name)));
            }
        }
        Ok(())
    }

    /// Whether device code sees this name without any `use`.
    pub fn is_device_name(&self, name: &str) -> bool {
        (intrinsics::on_device(name).is_some() && intrinsics::standard(name).is_none())
            || (name != "dim3" && self.builtin_symbol("cudadevice", name).is_some())
    }

    /// The user's modules whose names something else has too, which gfortran does not allow.
    pub fn clashing_modules(&self) -> FxHashSet<Name> {
        let names = self.scopes.iter().flat_map(|scope| scope.symbols.iter().map(|&id| &self[id]));
        let names = names.filter(|symbol| !symbol.has(Flags::COMPONENT)).map(|symbol| &symbol.name);
        let names =
            names.chain(self.scopes.iter().flat_map(|scope| scope.generics.keys())).chain(self.externals.keys());
        let is_module = |&module: &ScopeId| {
            !self[module].builtin && self[module].unit.is_some_and(|it| it.header.kind == ast::UnitKind::Module)
        };
        names.filter(|name| self.modules.get(*name).is_some_and(is_module)).cloned().collect()
    }

    /// Whether a module, an external procedure or anything visible in `scope` has this name.
    pub fn is_taken(&self, scope: ScopeId, name: &str) -> bool {
        self.lookup(scope, name).is_some()
            || self.generic(scope, name).is_some()
            || self.modules.contains_key(name)
            || self.externals.contains_key(name)
    }

    pub fn defines_external(&self, name: &str) -> bool {
        self.externals.contains_key(name)
    }

    pub fn module(&self, name: &str) -> Option<ScopeId> {
        let alias = || self.modules.get("cudadevice").filter(|_| DEVICE_MODULES.contains(&name));
        self.modules.get(name).or_else(alias).copied()
    }

    /// Whether a name is public in a module or a type.
    pub fn exports(&self, scope: ScopeId, name: &str) -> bool {
        self[scope].access.get(name).copied().unwrap_or(!self[scope].private_by_default)
    }

    /// Returns whether the module has such a public name.
    fn import(&mut self, scope: ScopeId, module: ScopeId, local: &Name, remote: &Name) -> bool {
        let from = &self[module];
        if !self.exports(module, remote) {
            return false;
        }
        let (symbol, specifics) = (from.names.get(remote).copied(), from.generics.get(remote).cloned());
        let found = symbol.is_some() || specifics.is_some();
        if let Some(specifics) = specifics {
            let known = self[scope].generics.entry(local.clone()).or_default();
            let new: Vec<_> = specifics.into_iter().filter(|specific| !known.contains(specific)).collect();
            known.extend(new);
        }
        let Some(symbol) = symbol else { return found };
        let earlier = *self[scope].names.entry(local.clone()).or_insert(symbol);
        let is_data = |symbol: SymbolId| matches!(self[symbol].class, Class::Variable);
        if earlier != symbol && is_data(earlier) && is_data(symbol) && self[earlier].scope != scope {
            let name = ast::Ident { name: local.clone(), span: self[symbol].span };
            self.add_symbol(scope, &name, Class::Ambiguous);
        }
        true
    }
}
