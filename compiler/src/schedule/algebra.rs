//! Integer expressions as polynomials, so that subscripts can be compared whatever their form.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::ir::{BinaryOp, Expr, ExprKind, Module, UnaryOp, VarId};

/// A polynomial with more terms than this counts as one opaque value.
const MOST_TERMS: usize = 32;
const MOST_SUBSTITUTIONS: usize = 8;

/// Each product of atoms, in order, with its coefficient.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Polynomial(BTreeMap<Vec<usize>, i64>);

impl Polynomial {
    pub fn of(value: i64) -> Self {
        Self::default().with(Vec::new(), value)
    }

    fn with(mut self, atoms: Vec<usize>, coefficient: i64) -> Self {
        let sum = self.0.remove(&atoms).unwrap_or(0).wrapping_add(coefficient);
        self.0.extend((sum != 0).then_some((atoms, sum)));
        self
    }

    pub fn plus(&self, other: &Self, factor: i64) -> Self {
        other.0.iter().fold(self.clone(), |sum, (atoms, it)| sum.with(atoms.clone(), it.wrapping_mul(factor)))
    }

    pub fn times(&self, other: &Self) -> Self {
        itertools::iproduct!(&self.0, &other.0).fold(Self::default(), |product, ((left, a), (right, b))| {
            product.with(itertools::merge(left, right).copied().collect(), a.wrapping_mul(*b))
        })
    }

    pub fn constant(&self) -> Option<i64> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    pub fn terms(&self) -> impl Iterator<Item = (&[usize], i64)> {
        self.0.iter().map(|(atoms, &coefficient)| (&atoms[..], coefficient))
    }

    pub fn atoms(&self) -> impl Iterator<Item = usize> {
        self.0.keys().flatten().copied()
    }

    /// As `factor * atom + rest`. The factor holds the atom too if that has a higher power.
    pub fn split(&self, atom: usize) -> (Self, Self) {
        self.0.iter().fold(Default::default(), |(factor, rest), (atoms, &coefficient)| {
            match atoms.iter().position(|&it| it == atom) {
                Some(at) => (factor.with([&atoms[..at], &atoms[at + 1..]].concat(), coefficient), rest),
                None => (factor, rest.with(atoms.clone(), coefficient)),
            }
        })
    }
}

pub struct Algebra<'a> {
    module: &'a Module,
    atoms: Vec<Expr>,
    /// The variables that stand for one expression wherever they are read.
    pub definitions: FxHashMap<VarId, &'a Expr>,
}

impl<'a> Algebra<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, atoms: Vec::new(), definitions: FxHashMap::default() }
    }

    pub fn atom(&self, index: usize) -> &Expr {
        &self.atoms[index]
    }

    /// The atom that a variable is, if any polynomial so far has it.
    pub fn find(&self, variable: VarId) -> usize {
        self.atoms.iter().position(|atom| atom.variable() == Some(variable)).unwrap_or(usize::MAX)
    }

    pub fn polynomial(&mut self, expr: &Expr) -> Polynomial {
        self.within(expr, 0)
    }

    pub fn difference(&mut self, a: &Expr, b: &Expr) -> Option<i64> {
        self.polynomial(a).plus(&self.polynomial(b), -1).constant()
    }

    /// The number of trips of a loop, if that is constant.
    pub fn trips(&mut self, [first, last, step]: [&Expr; 3]) -> Option<i64> {
        let step = self.polynomial(step).constant()?;
        Some(self.difference(last, first)?.checked_add(step)?.checked_div(step)?.max(0))
    }

    fn within(&mut self, expr: &Expr, depth: usize) -> Polynomial {
        let expanded = match &expr.kind {
            _ if !expr.ty.is_integer() => None,
            ExprKind::Literal(value) => value.integer().map(Polynomial::of),
            ExprKind::Constant(index) => self.module.constants[*index].value.integer().map(Polynomial::of),
            ExprKind::Variable(id) if depth < MOST_SUBSTITUTIONS => {
                self.definitions.get(id).copied().map(|value| self.within(value, depth + 1))
            }
            ExprKind::Paren(inner) | ExprKind::Convert(inner) if inner.ty.is_integer() => {
                Some(self.within(inner, depth))
            }
            ExprKind::Unary(UnaryOp::Minus, inner) => Some(Polynomial::default().plus(&self.within(inner, depth), -1)),
            ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply), left, right) => {
                let (left, right) = (self.within(left, depth), self.within(right, depth));
                Some(match op {
                    BinaryOp::Multiply => left.times(&right),
                    _ => left.plus(&right, if *op == BinaryOp::Add { 1 } else { -1 }),
                })
            }
            _ => None,
        };
        expanded.filter(|it| it.0.len() <= MOST_TERMS).unwrap_or_else(|| {
            let index = self.atoms.iter().position(|atom| atom == expr).unwrap_or_else(|| {
                self.atoms.push(expr.clone());
                self.atoms.len() - 1
            });
            Polynomial::default().with(vec![index], 1)
        })
    }
}
