//! Where each local is declared: as near to its use as is sure to mean the same.

use rustc_hash::FxHashMap;

use crate::ir::{Expr, ExprKind, Module, Procedure, Stmt, StmtKind, Storage, VarId};
use crate::source::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// At the procedure's start.
    Top,
    /// Nothing names it.
    Nowhere,
    /// By each loop that counts with it, or each block within an expression that begins by setting it.
    Own,
    /// By or before a statement: see [`Scopes::at`].
    Near,
}

pub struct Scopes {
    pub places: Vec<Place>,
    /// By statement: the variables that begin there, each with the number of statements in its list that it lasts for.
    starts: FxHashMap<*const Stmt, Vec<(VarId, usize)>>,
}

/// The statements around a mention, outermost first, each as its list and its position there.
type Path<'p> = Vec<(&'p [Stmt], usize)>;

#[derive(Clone, Default)]
struct Mentions<'p> {
    /// Of the first and the last.
    paths: Option<[Path<'p>; 2]>,
    /// How many of the loops and blocks that own it the walk is inside, and whether a mention was outside them all.
    owners: usize,
    escapes: bool,
    /// Whether its address is taken, which may be used after its last mention.
    is_addressed: bool,
}

struct Walk<'p> {
    procedure: &'p Procedure,
    path: Path<'p>,
    mentions: Vec<Mentions<'p>>,
}

impl Scopes {
    pub fn of(module: &Module, procedure: &Procedure) -> Self {
        let mentions = vec![Mentions::default(); procedure.variables.len()];
        let mut walk = Walk { procedure, path: Vec::new(), mentions };
        procedure.variables.iter().flat_map(|it| it.shape.bounds()).for_each(|bound| walk.expr(bound));
        walk.list(&procedure.body);
        let mut scopes = Self { places: Vec::new(), starts: FxHashMap::default() };
        for (id, (variable, mentions)) in procedure.variables.iter().zip(walk.mentions).enumerate() {
            let is_plain = !variable.dynamic && variable.initial.is_none() && !variable.target;
            let is_plain = is_plain && module.record(variable.ty).is_none_or(|record| !record.owns_data);
            let is_scalar = variable.storage == Storage::Local && variable.shape.rank() == 0;
            let is_temporary = matches!(variable.storage, Storage::Local | Storage::Heap)
                && variable.span == Span::default()
                && variable.shape.rank() > 0;
            let place = match mentions.paths {
                _ if !is_plain || !(is_scalar && !mentions.is_addressed || is_temporary) => Place::Top,
                None => Place::Nowhere,
                Some(_) if !mentions.escapes => Place::Own,
                Some(paths) => scopes.near(id, is_scalar, paths),
            };
            scopes.places.push(place);
        }
        scopes
    }

    fn near(&mut self, id: VarId, is_scalar: bool, [first, last]: [Path; 2]) -> Place {
        let pairs = first.iter().zip(&last).take_while(|(a, b)| std::ptr::eq(a.0, b.0));
        let own_span = first.last().map(|(list, at)| list[*at].span);
        let mut home = None;
        for (&(list, from), &(_, to)) in pairs {
            home = Some((list, from, to));
            // A temporary array may carry values between the trips of its own statement's loops.
            if !is_scalar && Some(list[from].span) == own_span {
                break;
            }
        }
        let Some((list, from, to)) = home else { return Place::Top };
        // C++ lets no jump pass an initialisation.
        let is_jumped = list[from..].iter().any(|stmt| matches!(stmt.kind, StmtKind::Label(_)));
        if is_jumped || (is_scalar && !sets(&list[from], id)) {
            return Place::Top;
        }
        self.starts.entry(&list[from]).or_default().push((id, to - from + 1));
        Place::Near
    }

    /// The variables that begin at a statement, each with the number of statements that it lasts for.
    pub fn at(&self, stmt: &Stmt) -> &[(VarId, usize)] {
        self.starts.get(&std::ptr::from_ref(stmt)).map_or(&[], Vec::as_slice)
    }
}

/// Whether a statement gives a scalar its value before anything reads it.
fn sets(stmt: &Stmt, id: VarId) -> bool {
    let reads = |expr: &Expr| expr.any(|part| part.variable() == Some(id));
    match &stmt.kind {
        StmtKind::Assign(target, value) => target.variable() == Some(id) && !reads(value),
        StmtKind::Do { .. } => stmt.own_variables().contains(&id) && !stmt.parts().0.into_iter().any(reads),
        _ => false,
    }
}

/// The variable that a block within an expression begins by setting.
pub fn accumulator(body: &[Stmt]) -> Option<VarId> {
    let StmtKind::Assign(target, _) = &body.first()?.kind else { return None };
    target.variable().filter(|&id| sets(&body[0], id))
}

impl<'p> Walk<'p> {
    fn mention(&mut self, id: VarId) {
        let mentions = &mut self.mentions[id];
        mentions.escapes |= mentions.owners == 0;
        match &mut mentions.paths {
            Some([_, last]) => last.clone_from(&self.path),
            None => mentions.paths = Some([self.path.clone(), self.path.clone()]),
        }
    }

    fn list(&mut self, list: &'p [Stmt]) {
        for (at, stmt) in list.iter().enumerate() {
            self.path.push((list, at));
            self.statement(stmt, true);
            self.path.pop();
        }
    }

    /// Nothing is declared between the statements of a block within an expression, so these are not `listed`.
    fn statement(&mut self, stmt: &'p Stmt, listed: bool) {
        let (exprs, bodies) = stmt.parts();
        exprs.into_iter().for_each(|expr| self.expr(expr));
        let owned = match &stmt.kind {
            StmtKind::Do { variable, .. } | StmtKind::Parallel { variable, .. } => std::slice::from_ref(variable),
            _ => &[],
        };
        let shared = if let StmtKind::Share { .. } = stmt.kind { stmt.own_variables() } else { Default::default() };
        owned.iter().chain(&shared).for_each(|&id| self.mentions[id].owners += 1);
        let result = self.procedure.result.filter(|_| stmt.kind == StmtKind::Return);
        stmt.own_variables().into_iter().chain(result).for_each(|id| self.mention(id));
        for body in bodies {
            if listed { self.list(body) } else { body.iter().for_each(|stmt| self.statement(stmt, false)) }
        }
        owned.iter().chain(&shared).for_each(|&id| self.mentions[id].owners -= 1);
    }

    fn expr(&mut self, expr: &'p Expr) {
        let (operands, body) = expr.parts();
        let owned = accumulator(body);
        owned.into_iter().for_each(|id| self.mentions[id].owners += 1);
        if let ExprKind::Variable(id) | ExprKind::Present(id) = expr.kind {
            self.mention(id);
        }
        if let ExprKind::Address(data) = &expr.kind {
            data.root().into_iter().for_each(|id| self.mentions[id].is_addressed = true);
        }
        body.iter().for_each(|stmt| self.statement(stmt, false));
        operands.into_iter().for_each(|operand| self.expr(operand));
        owned.into_iter().for_each(|id| self.mentions[id].owners -= 1);
    }
}
