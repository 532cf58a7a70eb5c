//! Finds the data that stays as it is while a kernel runs, although the kernel follows components' descriptors.
//!
//! A launch cannot see where a descriptor leads, so any argument may be a component too. But the allocatable
//! components of one object never overlap each other, and hold only data of their own types.

use rustc_hash::FxHashMap;

use super::reads::each_read;
use super::*;

/// The data that a designator names.
#[derive(Clone, PartialEq)]
struct Region {
    root: VarId,
    /// The members that lead from the root to it, or to the one component that it is in, unless subscripts do.
    path: Option<Vec<usize>>,
    /// The type of the last allocatable component on the way.
    component: Option<Type>,
}

/// Where a procedure, or one that it calls, may store. `None` if that may be anywhere.
type Stores = Option<Vec<Region>>;

impl Region {
    /// `inner` is a part of a dummy, and this is its argument.
    fn then(self, inner: &Self) -> Self {
        let Some(component) = inner.component else { return self };
        let paths = self.path.filter(|_| self.component.is_none()).zip(inner.path.as_ref());
        Self {
            root: self.root,
            path: paths.map(|(outer, inner)| [&outer[..], inner].concat()),
            component: Some(component),
        }
    }

    /// Whether they are in two components of one object.
    fn is_beside(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.path.as_ref().filter(|_| it.component.is_some())?.split_last());
        self.root == other.root && ours.zip(theirs).is_some_and(|(a, b)| a.0 != b.0 && a.1 == b.1)
    }
}

impl Module {
    /// Marks each kernel's steady parameters, and makes it read steady components through `read_only`.
    pub fn find_steady_data(&mut self) {
        let mut known = FxHashMap::default();
        for index in 0..self.procedures.len() {
            let Procedure { is_kernel, follows_addresses, listens, .. } = self.procedures[index];
            if !(is_kernel && follows_addresses) || listens {
                continue;
            }
            let Some(mut stores) = self.stores_of(index, &mut known) else { continue };
            let mut kernel = std::mem::take(&mut self.procedures[index]);
            stores.retain(|it| it.component.is_some() || kernel.variables[it.root].storage != Storage::Value);
            for (id, variable) in kernel.variables.iter_mut().enumerate() {
                let spares_it = |store: &Region| match store.component {
                    Some(component) => self.lies_outside(variable.ty, component),
                    None => store.root != id,
                };
                variable.steady = stores.iter().all(spares_it);
            }
            let is_steady = |read: &Expr| {
                let Some(read @ Region { component: Some(component), .. }) = self.region(read) else { return false };
                let root = &kernel.variables[read.root];
                let is_own = |store: &Region| store.component.is_none() && store.root == read.root;
                let spares_it =
                    |it: &Region| read.is_beside(it) || (is_own(it) && self.lies_outside(root.ty, component));
                is_passed(root) && !(root.volatile || root.pointer) && stores.iter().all(spares_it)
            };
            each_read(&mut kernel.body, &mut |read| {
                if matches!(read.ty, Type::Integer(_) | Type::Logical(_) | Type::Real(_) | Type::Complex(_))
                    && is_steady(read)
                {
                    *read = Expr::builtin("read_only", vec![read.clone()], read.ty);
                }
            });
            self.procedures[index] = kernel;
        }
    }

    /// `None` for what a pointer leads to.
    fn region(&self, designator: &Expr) -> Option<Region> {
        let Some(base) = designator.base() else {
            return Some(Region { root: designator.variable()?, path: Some(Vec::new()), component: None });
        };
        let mut region = self.region(base)?;
        match &designator.kind {
            ExprKind::Pointee(_) => return None,
            ExprKind::Described(_) | ExprKind::Target(_) if !self.is_allocatable(base) => return None,
            ExprKind::Described(_) | ExprKind::Target(_) => {
                region.path = region.path.filter(|_| region.component.is_none());
                region.component = Some(designator.ty);
            }
            _ if region.component.is_some() => {}
            ExprKind::Member(_, position) => region.path.iter_mut().for_each(|path| path.push(*position)),
            _ => region.path = None,
        }
        Some(region)
    }

    /// Whether an expression is an allocatable member.
    pub fn is_allocatable(&self, member: &Expr) -> bool {
        let ExprKind::Member(object, position) = &member.kind else { return false };
        self.record(object.ty).is_some_and(|record| record.members[*position].allocatable)
    }

    /// Whether a variable of one type cannot be within a component of another. Programs do view plain data under
    /// other types, so only a type with descriptors shows that.
    fn lies_outside(&self, variable: Type, component: Type) -> bool {
        self.record(variable).is_some_and(|it| it.owns_data) && !self.holds(component, variable)
    }

    fn holds(&self, outer: Type, inner: Type) -> bool {
        let mut members = self.record(outer).into_iter().flat_map(|record| &record.members);
        outer == inner || members.any(|member| member.described.is_none() && self.holds(member.ty, inner))
    }

    fn stores_of(&self, index: usize, known: &mut FxHashMap<usize, Stores>) -> Stores {
        if let Some(stores) = known.get(&index) {
            return stores.clone();
        }
        // A procedure that calls itself finds this.
        known.insert(index, None);
        let stores = self.find_stores(&self.procedures[index], known);
        known.insert(index, stores.clone());
        stores
    }

    fn find_stores(&self, procedure: &Procedure, known: &mut FxHashMap<usize, Stores>) -> Stores {
        let whole = |root| Some(Region { root, path: Some(Vec::new()), component: None });
        let mut stores = Vec::new();
        if !procedure.has_body() {
            for (id, dummy) in procedure.variables.iter().enumerate() {
                let is_plain = self.record(dummy.ty).is_none();
                stores.extend((dummy.written || !is_plain).then(|| whole(id).filter(|_| is_plain)));
            }
        }
        for stmt in &procedure.body {
            stmt.each(&mut |stmt| match &stmt.kind {
                StmtKind::Assign(target, _) => stores.push(self.region(target)),
                StmtKind::Launch { .. } => stores.push(None),
                _ => stores.extend(stmt.own_variables().into_iter().map(whole)),
            });
        }
        procedure.each_expr(&mut |expr| match &expr.kind {
            ExprKind::Builtin("point" | "move_alloc" | "assign_deeply" | "assign_result", _) => stores.push(None),
            ExprKind::Builtin(name, args) => {
                let keeps_descriptors = |arg: &Expr| !matches!(arg.kind, ExprKind::Handle(_)) || !arg.follows_address();
                let stored = args.iter().take(stored_arguments(name));
                stores.extend(stored.map(|arg| self.region(arg).filter(|_| keeps_descriptors(arg))));
            }
            ExprKind::Call(callee, args) => match self.stores_of(*callee, known) {
                Some(theirs) => stores.extend(theirs.iter().filter_map(|it| self.passed(procedure, *callee, args, it))),
                None => stores.push(None),
            },
            _ => {}
        });
        let mut kept = Vec::new();
        for store in stores {
            let store = store?;
            let root = &procedure.variables[store.root];
            // A local may be a copy of an object, with the addresses in it.
            if (is_passed(root) && root.rebound) || (!is_passed(root) && store.component.is_some()) {
                return None;
            } else if is_passed(root) && !kept.contains(&store) {
                kept.push(store);
            }
        }
        Some(kept)
    }

    /// A callee's store as the caller knows it, unless it only reaches a copy.
    fn passed(&self, caller: &Procedure, callee: usize, args: &[Expr], store: &Region) -> Option<Option<Region>> {
        let callee = &self.procedures[callee];
        let storage = callee.variables[store.root].storage;
        let Some(arg) = callee.parameters.iter().position(|&id| id == store.root).map(|position| &args[position])
        else {
            let root = caller.variables.iter().position(|it| it.storage == storage);
            return Some(root.map(|root| Region { root, ..store.clone() }));
        };
        let is_copy = storage == Storage::Value || (arg.base().is_none() && arg.variable().is_none());
        let is_unseen = arg.kind == ExprKind::Absent || (is_copy && store.component.is_none());
        (!is_unseen).then(|| self.region(arg).map(|region| region.then(store)))
    }
}

fn is_passed(variable: &Variable) -> bool {
    matches!(variable.storage, Storage::Reference | Storage::Value | Storage::Global(_))
}
