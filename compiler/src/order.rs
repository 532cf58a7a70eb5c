//! Which modules each file uses, and so the order in which gfortran must see them.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::problem::{Problem, Problems};
use crate::syntax::ast::{Ident, Name, Spec, Stmt, StmtKind, Unit, UnitKind};

/// Calls `found` with each module that these statements use.
fn uses<'u>(body: &'u [Stmt], found: &mut impl FnMut(&'u Ident)) {
    for stmt in body {
        match &stmt.kind {
            StmtKind::Spec(Spec::Use(statement)) => found(&statement.module),
            StmtKind::Spec(Spec::Interface(interface, _)) => unit_uses(&interface.bodies, found),
            StmtKind::Construct(_) | StmtKind::Acc(_) => stmt.bodies().into_iter().for_each(|body| uses(body, found)),
            _ => {}
        }
    }
}

pub fn unit_uses<'u>(units: &'u [Unit], found: &mut impl FnMut(&'u Ident)) {
    for unit in units {
        unit.header.ancestor.iter().for_each(&mut *found);
        uses(&unit.body, found);
        unit_uses(&unit.children, found);
    }
}

fn modules(units: &[Unit]) -> impl Iterator<Item = &Name> {
    let modules = units.iter().filter(|unit| matches!(unit.header.kind, UnitKind::Module | UnitKind::Submodule));
    modules.map(|unit| &unit.header.name.name)
}

/// For files that are in order: the earlier ones whose modules each uses. Submodules of different modules may share a name.
pub fn earlier_uses<'u>(files: impl Iterator<Item = &'u [Unit]>) -> Vec<Vec<usize>> {
    let mut homes = FxHashMap::<_, Vec<_>>::default();
    let uses = files.enumerate().map(|(file, units)| {
        let mut used = Vec::new();
        unit_uses(units, &mut |module| used.extend(homes.get(&module.name).into_iter().flatten()));
        modules(units).for_each(|name| homes.entry(name).or_default().push(file));
        used.into_iter().unique().collect()
    });
    uses.collect()
}

/// The files' indices, each after those whose modules it uses, and otherwise as given.
pub fn compilation_order(files: &[Vec<Unit>], problems: &mut Problems) -> Vec<usize> {
    let mut homes = FxHashMap::default();
    for (file, units) in files.iter().enumerate() {
        homes.extend(modules(units).map(|name| (name, file)));
    }
    let needs = |file: usize| {
        let mut needs = Vec::new();
        unit_uses(&files[file], &mut |module| {
            needs.extend(homes.get(&module.name).filter(|&&home| home != file).map(|&home| (home, module)))
        });
        needs.into_iter()
    };
    // `Some(false)` marks a file whose needs are still being followed.
    let (mut order, mut placed) = (Vec::new(), vec![None; files.len()]);
    for start in 0..files.len() {
        let mut path = Vec::from_iter(placed[start].is_none().then(|| (start, needs(start))));
        while let Some((file, remaining)) = path.last_mut() {
            placed[*file] = Some(false);
            match remaining.next().map(|(home, module)| (placed[home], home, module)) {
                Some((None, home, _)) => path.push((home, needs(home))),
                Some((Some(false), _, module)) => {
                    problems.push(Problem::name(
                        module.span,
                        format!("the file that defines `{}` in turn needs this file", module.name),
                    ));
                }
                Some(_) => {}
                None => {
                    placed[*file] = Some(true);
                    order.extend(path.pop().map(|(file, _)| file));
                }
            }
        }
    }
    order
}
