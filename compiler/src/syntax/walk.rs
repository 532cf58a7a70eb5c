//! Walking over the syntax tree.

use super::ast::*;

impl Expr {
    pub fn name(&self) -> Option<&Ident> {
        if let ExprKind::Name(name) = &self.kind { Some(name) } else { None }
    }

    /// The name that a designator starts with.
    pub fn root(&self) -> Option<&Ident> {
        match &self.kind {
            ExprKind::Apply(base, _) | ExprKind::Component(base, _) => base.root(),
            _ => self.name(),
        }
    }

    fn operands(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Complex(left, right) | ExprKind::Binary { left, right, .. } => vec![left, right],
            ExprKind::Apply(base, args) => std::iter::once(&**base).chain(values(args)).collect(),
            ExprKind::Component(inner, _) | ExprKind::Unary(_, inner) | ExprKind::Paren(inner) => vec![inner],
            ExprKind::Defined(_, items) | ExprKind::Array(_, items) => items.iter().collect(),
            ExprKind::ImpliedDo(items, counter) => items.iter().chain(counter.bounds()).collect(),
            ExprKind::Range(parts) => parts.iter().flatten().map(|part| &**part).collect(),
            _ => Vec::new(),
        }
    }

    /// Calls `visit` on this expression and on all inside it.
    pub fn each<'e>(&'e self, visit: &mut impl FnMut(&'e Self)) {
        visit(self);
        self.operands().into_iter().for_each(|part| part.each(visit));
    }

    /// Whether it uses a name as that is known around it.
    pub fn mentions(&self, name: &str) -> bool {
        match &self.kind {
            ExprKind::Name(own) => own.name == name,
            ExprKind::ImpliedDo(_, counter) if counter.variable.name == name => {
                counter.bounds().any(|it| it.mentions(name))
            }
            _ => self.operands().into_iter().any(|part| part.mentions(name)),
        }
    }
}

fn values(args: &[Arg]) -> impl Iterator<Item = &Expr> {
    args.iter().map(|arg| &arg.value)
}

impl Head {
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::If(value)
            | Self::ElseIf(value)
            | Self::Do(_, LoopControl::While(value))
            | Self::SelectCase(value)
            | Self::SelectType(_, value)
            | Self::Where(value)
            | Self::ElseWhere(Some(value)) => vec![value],
            Self::Do(_, LoopControl::Counted(counter)) => counter.bounds().collect(),
            Self::Do(_, LoopControl::Concurrent(header)) | Self::Forall(header) => {
                header.counters.iter().flat_map(Counter::bounds).chain(&header.mask).collect()
            }
            Self::Case(values) => values.iter().collect(),
            Self::Associate(names) => names.iter().map(|(_, selector)| selector).collect(),
            _ => Vec::new(),
        }
    }

    /// The variables that it counts with.
    pub fn counters(&self) -> &[Counter] {
        match self {
            Self::Do(_, LoopControl::Counted(counter)) => std::slice::from_ref(counter),
            Self::Do(_, LoopControl::Concurrent(header)) | Self::Forall(header) => &header.counters,
            _ => &[],
        }
    }
}

impl Stmt {
    pub fn heads(&self) -> Vec<&Head> {
        match &self.kind {
            StmtKind::Guarded(head, _) => vec![head],
            StmtKind::Construct(construct) => construct.arms.iter().map(|arm| &arm.head).collect(),
            _ => Vec::new(),
        }
    }

    /// The expressions of an executable statement, without those of the statements inside it.
    pub fn exprs(&self) -> Vec<&Expr> {
        match &self.kind {
            StmtKind::Assign(target, value) | StmtKind::PointerAssign(target, value) => vec![target, value],
            StmtKind::Call { callee, chevrons, args } => {
                let sizes =
                    chevrons.iter().flat_map(|it| it.grid.iter().chain(&it.block).chain(&it.bytes).chain(&it.stream));
                std::iter::once(callee).chain(sizes).chain(values(args)).collect()
            }
            StmtKind::Allocate { objects, options, .. }
            | StmtKind::Deallocate { objects, options }
            | StmtKind::Host { controls: options, items: objects, .. } => {
                objects.iter().chain(values(options)).collect()
            }
            StmtKind::Nullify(objects) => objects.iter().collect(),
            StmtKind::ComputedGoto(_, value) | StmtKind::ArithmeticIf(value, _) | StmtKind::Return(Some(value)) => {
                vec![value]
            }
            StmtKind::Acc(construct) => construct.directive.clauses.iter().flat_map(|clause| &clause.args).collect(),
            _ => self.heads().into_iter().flat_map(Head::exprs).collect(),
        }
    }

    /// The lists of statements directly inside it.
    pub fn bodies(&self) -> Vec<&[Self]> {
        match &self.kind {
            StmtKind::Guarded(_, inner) | StmtKind::CufKernel(_, inner) => vec![std::slice::from_ref(inner)],
            StmtKind::Construct(construct) => construct.arms.iter().map(|arm| &*arm.body).collect(),
            StmtKind::Acc(construct) => vec![&construct.body],
            _ => Vec::new(),
        }
    }

    /// Calls `visit` on this statement and on all inside it.
    pub fn each<'s>(&'s self, visit: &mut impl FnMut(&'s Self)) {
        visit(self);
        self.bodies().into_iter().flatten().for_each(|inner| inner.each(visit));
    }

    /// The construct and its control, if this is a `do` loop.
    pub fn as_loop(&self) -> Option<(&Construct, &LoopControl)> {
        let StmtKind::Construct(construct) = &self.kind else { return None };
        if let Head::Do(_, control) = &construct.arms[0].head { Some((construct, control)) } else { None }
    }

    /// The labels that it may jump to.
    pub fn destinations(&self) -> &[Label] {
        match &self.kind {
            StmtKind::Goto(label) => std::slice::from_ref(label),
            StmtKind::ComputedGoto(labels, _) => labels,
            StmtKind::ArithmeticIf(_, labels) => labels,
            _ => &[],
        }
    }
}

/// All these statements, with those inside them.
pub fn flatten(body: &[Stmt]) -> Vec<&Stmt> {
    let mut all = Vec::new();
    body.iter().for_each(|stmt| stmt.each(&mut |stmt| all.push(stmt)));
    all
}

/// A statement among these by which control leaves them other than at their end.
pub fn escape(body: &[Stmt]) -> Option<&Stmt> {
    let all = flatten(body);
    let end = |stmt: &Stmt| if let StmtKind::Construct(construct) = &stmt.kind { construct.end?.label } else { None };
    let has = |label: Label| all.iter().any(|stmt| [stmt.site.label, end(stmt)].contains(&Some(label)));
    let is_around = |outer: &Stmt, inner: &Stmt, name: &Option<Ident>| {
        let StmtKind::Construct(construct) = &outer.kind else { return false };
        let is_meant = name
            .as_ref()
            .map_or(outer.as_loop().is_some(), |name| construct.name.as_ref().is_some_and(|it| it.name == name.name));
        is_meant && (outer.site.line.lo..outer.extent().hi).contains(&inner.site.line.lo)
    };
    all.iter().copied().find(|stmt| match &stmt.kind {
        StmtKind::Return(_) => true,
        StmtKind::Exit(name) | StmtKind::Cycle(name) => !all.iter().any(|outer| is_around(outer, stmt, name)),
        _ => !stmt.destinations().iter().all(|&label| has(label)),
    })
}

/// Whether the statements mention a name other than as the target of an assignment.
pub fn reads(body: &[Stmt], name: &str) -> bool {
    flatten(body).into_iter().any(|stmt| match &stmt.kind {
        StmtKind::Assign(target, value) if target.name().is_some() => value.mentions(name),
        _ => stmt.exprs().iter().any(|expr| expr.mentions(name)),
    })
}
