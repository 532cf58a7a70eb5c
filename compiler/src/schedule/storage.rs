//! Finds room for the arrays that are private to a thread or to a gang.

use super::verdict::is_atomic;
use super::{Scheduler, perform};
use crate::ir::{Expr, ExprKind, Shape, Source, Stmt, Storage, Supply, Type, VarId, Variable};
use crate::manifest::Copies;

/// A GPU sets a thread's local memory aside for every thread that it can hold, so larger arrays are allocated.
const MOST_LOCAL_BYTES: usize = 4 << 10;
const MOST_SHARED_BYTES: usize = 32 << 10;

impl Scheduler<'_> {
    fn bytes(&self, variable: &Variable) -> Option<usize> {
        Some(variable.shape.length().filter(|_| !variable.dynamic)?.saturating_mul(self.module.layout(variable.ty).0))
    }

    pub(super) fn has_shared_room(&self, bytes: usize) -> bool {
        let used =
            self.procedure.variables.iter().filter(|it| it.storage == Storage::Shared).filter_map(|it| self.bytes(it));
        // Routines each have their own, and one kernel may call several.
        let most = if self.procedure.is_kernel { MOST_SHARED_BYTES } else { MOST_SHARED_BYTES / 8 };
        bytes.saturating_add(used.sum()) <= most
    }

    /// Whether the threads of a block can share these local arrays.
    pub(super) fn can_share(&self, arrays: &[VarId]) -> bool {
        let fixed = arrays.iter().map(|&id| &self.procedure.variables[id]).filter(|it| it.source.is_none());
        fixed.map(|it| self.bytes(it)).sum::<Option<usize>>().is_some_and(|bytes| self.has_shared_room(bytes))
    }

    /// Gives storage to the private arrays. The threads of a block share those in `shared`.
    pub(super) fn place_arrays(&mut self, shared: &[VarId]) {
        let (fixed, pending): (Vec<_>, Vec<_>) =
            self.used().into_iter().partition(|&id| self.procedure.variables[id].source.is_none());
        fixed
            .into_iter()
            .filter(|id| shared.contains(id))
            .for_each(|id| self.procedure.variables[id].storage = Storage::Shared);
        for id in pending {
            let variable = &self.procedure.variables[id];
            if variable.supply() != Some(Supply::Private) {
                continue;
            }
            let storage = match (self.bytes(variable), shared.contains(&id)) {
                (Some(bytes), true) if self.has_shared_room(bytes) => Storage::Shared,
                // A GPU has no atomics on local memory.
                (Some(..=MOST_LOCAL_BYTES), false) if !is_atomic(&self.procedure.body, id) => Storage::Local,
                (_, is_shared) => {
                    let (_, start) = self.own_copy(id, if is_shared { Copies::ByBlock } else { Copies::ByThread });
                    self.procedure.body.insert(0, start);
                    continue;
                }
            };
            let variable = &mut self.procedure.variables[id];
            (variable.storage, variable.source) = (storage, None);
        }
    }

    /// Makes an array one of many that the launch has room for. Gives that room, and the statement that picks the copy.
    pub(super) fn own_copy(&mut self, id: VarId, copies: Copies) -> (VarId, Stmt) {
        let variable = self.procedure.variables[id].clone();
        let (name, ty, shape) = (variable.name, variable.ty, Shape::Deferred(variable.shape.rank()));
        let source = variable.source.map(|source| Source { supply: Supply::Copies(copies), ..source });
        let store = Variable::new(format!("{name}_copies"), ty, Storage::Reference, shape.clone());
        let store = self.add(Variable { source, written: true, ..store });
        self.procedure.variables[id] =
            Variable { dynamic: true, written: true, ..Variable::new(name, ty, Storage::Local, shape) };
        let owner = Expr::builtin(
            if copies == Copies::ByBlock { "block_number" } else { "thread_number" },
            Vec::new(),
            Type::Integer(8),
        );
        let copy = Expr::builtin("copy_of", vec![self.variable(store), owner], ty);
        (store, perform("point", vec![self.variable(id).inside(ExprKind::Handle), copy], self.procedure.span))
    }
}
