//! The `cache` directive: the part of an array that a tile of trips reads is staged in shared memory.

use super::access::{accesses, disturbs, reads};
use super::algebra::Algebra;
use super::gang::barrier;
use super::{Scheduler, each_expr_mut};
use crate::ir::{
    BinaryOp, Bound, Counted, Expr, ExprKind, Shape, Stmt, StmtKind, Storage, Team, Type, VarId, Variable,
};
use crate::source::Span;

/// The trips along each loop of a tile, by the number of loops.
const TILES: [&[i64]; 4] = [&[], &[256], &[32, 8], &[32, 4, 2]];
const LONG: Type = Type::Integer(8);

/// The array that a directive names, then the first and last subscript in each dimension.
pub fn cached(stmt: &Stmt) -> Option<&[Expr]> {
    match &stmt.kind {
        StmtKind::Evaluate(Expr { kind: ExprKind::Builtin("cache", args), .. }) => Some(args),
        _ => None,
    }
}

pub struct Staged {
    /// The loops over the tiles, and those within one.
    tiles: Vec<Counted>,
    within: Vec<Counted>,
    pub loads: Vec<Stmt>,
    pub body: Vec<Stmt>,
}

impl Staged {
    /// Without a team to share the tiles, each block goes through them all.
    pub fn over_tiles(self, team: Option<Team>, span: Span) -> StmtKind {
        let work = Stmt { kind: StmtKind::Share { team: Team::Lanes, counters: self.within, body: self.body }, span };
        let body = [self.loads, vec![work]].concat();
        if let Some(team) = team {
            return StmtKind::Share { team, counters: self.tiles, body };
        }
        let nest = self.tiles.into_iter().fold(body, |body, Counted { variable, first, last, step }| {
            vec![Stmt { kind: StmtKind::Do { variable, first, last, step, body, hints: None }, span }]
        });
        nest.into_iter().next().map_or(StmtKind::Comment(Default::default()), |outermost| outermost.kind)
    }
}

/// One dimension of a staged array.
struct Window {
    first: Expr,
    last: Expr,
    /// How far the last subscript of a trip lies beyond its first, and the same for a whole tile.
    width: i64,
    extent: i64,
}

fn extreme(name: &'static str, a: Expr, b: Expr) -> Expr {
    Expr::builtin(name, vec![a.convert(LONG), b.convert(LONG)], LONG)
}

fn substituted(expr: &Expr, values: &[(VarId, Expr)]) -> Expr {
    let mut copy = expr.clone();
    copy.each_mut(&mut |part| {
        if let Some((_, value)) = values.iter().find(|(id, _)| part.variable() == Some(*id)) {
            *part = value.clone().convert(part.ty);
        }
    });
    copy
}

impl Scheduler<'_> {
    /// Stages what the directives among `body` name for tiles of the loops around it, if any can be.
    pub(super) fn stage(&mut self, counters: &[Counted], body: &[Stmt]) -> Option<Staged> {
        let sizes = TILES.get(counters.len()).filter(|_| counters.iter().all(|it| it.step.integer() == Some(1)))?;
        let directives = body.iter().take_while(|stmt| {
            cached(stmt).is_some() || !counters.is_empty() || matches!(stmt.kind, StmtKind::Comment(_))
        });
        let directives: Vec<_> = directives.filter(|stmt| cached(stmt).is_some()).collect();
        let span = directives.first()?.span;
        let mut staged =
            Staged { tiles: Vec::new(), within: Vec::new(), loads: vec![barrier(span)], body: body.into() };
        for (counter, &size) in counters.iter().zip(*sizes) {
            let variable = self.scalar(format!("{}_tile", self.name(counter.variable)), LONG);
            let (start, ty) = (self.variable(variable), counter.first.ty);
            let end = extreme(
                "min",
                Expr::binary(BinaryOp::Add, start.clone(), Expr::int(size - 1, LONG)),
                counter.last.clone(),
            );
            let [first, last] = [&counter.first, &counter.last].map(|bound| bound.clone().convert(LONG));
            staged.tiles.push(Counted { variable, first, last, step: Expr::int(size, LONG) });
            staged.within.push(Counted { first: start.convert(ty), last: end.convert(ty), ..counter.clone() });
        }
        for directive in directives {
            let args = cached(directive)?;
            if let Some((array, windows)) = args[0].variable().zip(self.windows(args, counters, sizes, body)) {
                self.load(array, &windows, &mut staged, directive.span);
                staged.body.retain(|stmt| stmt != directive);
            }
        }
        staged.loads.push(barrier(span));
        (staged.loads.len() > 2).then_some(staged)
    }

    fn windows(&self, args: &[Expr], counters: &[Counted], sizes: &[i64], body: &[Stmt]) -> Option<Vec<Window>> {
        let array = &self.procedure.variables[args[0].variable()?];
        let (mut algebra, changing) = (Algebra::new(self.module), self.module.written_by(body));
        let is_changed =
            disturbs(&accesses(self.module, &self.procedure, body), &reads(self.module, &self.procedure, args));
        let windows = args[1..].chunks(2).map(|bounds| {
            let (width, first) =
                (algebra.difference(&bounds[1], &bounds[0]).filter(|&it| it >= 0)?, algebra.polynomial(&bounds[0]));
            let (mut extent, mut rest) = (width.checked_add(1)?, first);
            for (counter, size) in counters.iter().zip(sizes) {
                let (factor, others) = rest.split(algebra.find(counter.variable));
                (extent, rest) =
                    (extent.checked_add(factor.constant().filter(|it| (0..=4).contains(it))? * (size - 1))?, others);
            }
            let varies = |part: &Expr| {
                part.variable().is_some_and(|id| changing.contains(&id) || counters.iter().any(|it| it.variable == id))
            };
            let is_steady = rest
                .atoms()
                .map(|atom| algebra.atom(atom))
                .all(|atom| matches!(atom.kind, ExprKind::Bound(..)) || !atom.any(varies));
            is_steady.then(|| Window { first: bounds[0].clone(), last: bounds[1].clone(), width, extent })
        });
        let windows: Vec<_> = windows.collect::<Option<_>>()?;
        let length = windows.iter().try_fold(1, |length: usize, it| length.checked_mul(it.extent as usize))?;
        let is_in_memory = matches!(array.storage, Storage::Reference | Storage::Global(_));
        (is_in_memory && !is_changed && self.has_shared_room(length.saturating_mul(self.module.layout(array.ty).0)))
            .then_some(windows)
    }

    fn load(&mut self, array: VarId, windows: &[Window], staged: &mut Staged, span: Span) {
        let (name, ty, data) = (self.name(array).to_owned(), self.procedure.variables[array].ty, self.variable(array));
        let bounds =
            windows.iter().map(|it| (Expr::int(0, Type::INTEGER), Some(Expr::int(it.extent - 1, Type::INTEGER))));
        let copy =
            self.add(Variable::new(format!("{name}_cache"), ty, Storage::Shared, Shape::Explicit(bounds.collect())));
        let ends = |end: fn(&Counted) -> &Expr| {
            staged.within.iter().map(|it| (it.variable, end(it).clone())).collect::<Vec<_>>()
        };
        let (starts, stops) = (ends(|it| &it.first), ends(|it| &it.last));
        let (mut origins, mut counters) = (Vec::new(), Vec::new());
        for (dim, window) in windows.iter().enumerate() {
            let origin = self.scalar(format!("{name}_origin"), LONG);
            staged.loads.push(self.assign(origin, substituted(&window.first, &starts).convert(LONG), span));
            let first = extreme("max", self.variable(origin), data.clone().bound(Bound::Lower, dim));
            let last = substituted(&window.last, &stops).convert(LONG);
            let is_open = self.procedure.variables[array].open && dim + 1 == windows.len();
            let last = if is_open { last } else { extreme("min", last, data.clone().bound(Bound::Upper, dim)) };
            counters.push(Counted { variable: self.scalar("at".into(), LONG), first, last, step: Expr::int(1, LONG) });
            origins.push(self.variable(origin));
        }
        let copy = self.variable(copy);
        let in_copy = |subscripts: &[Expr]| {
            let offsets = subscripts
                .iter()
                .zip(&origins)
                .map(|(at, origin)| Expr::arithmetic(BinaryOp::Subtract, at.clone(), origin.clone()));
            Expr::new(ExprKind::Element(Box::new(copy.clone()), offsets.collect()), ty)
        };
        let at: Vec<_> = counters.iter().map(|it| self.variable(it.variable)).collect();
        let fetch = StmtKind::Assign(in_copy(&at), Expr::new(ExprKind::Element(Box::new(data), at), ty));
        staged.loads.push(Stmt {
            kind: StmtKind::Share { team: Team::Lanes, counters, body: vec![Stmt { kind: fetch, span }] },
            span,
        });
        // A subscript that may stray from what the directive names is tested, and then reads the array itself.
        let mut algebra = Algebra::new(self.module);
        let mut redirect = |element: &mut Expr| {
            let ExprKind::Element(base, subscripts) = &element.kind else { return };
            if base.variable() != Some(array)
                || subscripts
                    .iter()
                    .any(|it| it.any(|part| matches!(part.kind, ExprKind::Call(..) | ExprKind::Block(..))))
            {
                return;
            }
            let unsure = subscripts.iter().zip(windows).filter(|(at, window)| {
                !algebra.difference(at, &window.first).is_some_and(|offset| (0..=window.width).contains(&offset))
            });
            let tests = unsure.flat_map(|(at, it)| {
                [(BinaryOp::Ge, &it.first), (BinaryOp::Le, &it.last)]
                    .map(|(op, end)| Expr::arithmetic(op, at.clone(), end.clone()))
            });
            *element = match tests.reduce(|a, b| Expr::binary(BinaryOp::And, a, b)) {
                Some(is_inside) => Expr::select(is_inside, in_copy(subscripts), element.clone()),
                None => in_copy(subscripts),
            };
        };
        // An element whose address is taken, or that is selected from, stays where it is.
        each_expr_mut(&mut staged.body, &mut |expr| {
            let skipped = usize::from(expr.base().is_some());
            expr.parts_mut().0.into_iter().skip(skipped).for_each(&mut redirect);
        });
        super::each_stmt_mut(&mut staged.body, &mut |stmt| stmt.parts_mut().0.into_iter().for_each(&mut redirect));
        let extents = itertools::join(windows.iter().map(|it| it.extent), ",");
        self.say(span, format!("`{name}` is staged in shared memory, in tiles of shape ({extents})"));
    }
}
