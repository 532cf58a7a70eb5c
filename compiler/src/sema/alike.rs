//! Which arrays probably have one shape, so that a kernel's tuned form can find their elements by one offset.
//!
//! Each launch checks it, so a wrong guess costs only speed.

use itertools::Itertools;

use super::*;
use crate::syntax::ast::StmtKind;

/// One way in which an allocatable gets its shape.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Shaping {
    /// By these bounds, in the run of `allocate` statements that begins at this offset.
    Bounds(u32, String),
    Like(SymbolId),
    Unknown,
}

type Shapings = FxHashMap<SymbolId, Vec<Shaping>>;

impl Program<'_> {
    /// The first array that has the same shape as this one, which may be itself.
    pub fn first_alike(&self, id: SymbolId) -> SymbolId {
        let bounds = |id: SymbolId| {
            let shape = self[id].shape.filter(|_| !self[id].has_descriptor() && !self[id].has(Flags::OPTIONAL))?;
            Some(shape.dims.iter().map(|dim| self.cooked.spelling(dim.span)).join(","))
        };
        let first = match bounds(id) {
            None => self.alike.get_or_init(|| self.allocated_alike()).get(&id),
            own => self[self[id].scope].symbols.iter().find(|&&other| bounds(other) == own),
        };
        first.copied().unwrap_or(id)
    }

    fn allocated_alike(&self) -> FxHashMap<SymbolId, SymbolId> {
        let mut all = Shapings::default();
        for unit in self.scopes.iter().filter_map(|scope| scope.unit.filter(|_| !scope.builtin && !scope.on_device)) {
            self.find_shapings(self.scope_of(unit), &unit.body, &mut all);
        }
        let is_stated = |ways: &[Shaping]| ways.iter().all(|way| matches!(way, Shaping::Bounds(..)));
        let keys = all.iter().filter_map(|(&id, ways)| match &ways[..] {
            [Shaping::Like(model)] => Some((all.get(model).filter(|ways| ways.len() == 1)?, id)),
            _ => Some((ways, id)),
        });
        let groups = keys.filter(|(ways, _)| is_stated(ways)).into_group_map().into_values();
        groups.flat_map(|ids| itertools::iproduct!(ids.clone(), ids.iter().min().copied())).collect()
    }

    fn find_shapings(&self, scope: ScopeId, body: &[ast::Stmt], all: &mut Shapings) {
        let symbol = |expr: &ast::Expr| self.lookup(scope, &expr.name()?.name);
        let mut note = |array: &ast::Expr, way| {
            let array = symbol(array).filter(|&id| self[id].has(Flags::ALLOCATABLE));
            array.map(|id| all.entry(id).or_default().push(way))
        };
        let mut run = None;
        for stmt in body {
            match &stmt.kind {
                StmtKind::Allocate { objects, options, .. } => {
                    let start = *run.get_or_insert(stmt.site.span.lo);
                    let is_model =
                        |it: &&ast::Arg| it.keyword.iter().any(|it| it.name == "mold" || it.name == "source");
                    let model = options.iter().find(is_model).and_then(|it| symbol(&it.value));
                    for object in objects {
                        if let ast::ExprKind::Apply(array, bounds) = &object.kind {
                            let bounds = bounds.iter().map(|it| self.cooked.spelling(it.value.span)).join(",");
                            note(array, Shaping::Bounds(start, bounds));
                        } else {
                            note(object, model.map_or(Shaping::Unknown, Shaping::Like));
                        }
                    }
                    continue;
                }
                StmtKind::Call { callee, args, .. } if callee.mentions("move_alloc") => {
                    args.iter().for_each(|arg| _ = note(&arg.value, Shaping::Unknown))
                }
                _ => {}
            }
            run = None;
        }
        body.iter().flat_map(ast::Stmt::bodies).for_each(|inner| self.find_shapings(scope, inner, all));
    }
}
