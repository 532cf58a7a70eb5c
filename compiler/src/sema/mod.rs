//! Names and types.
//!
//! [`Program::declare`] builds the scopes of all units. The host rewriter and the device lowering
//! then walk the statements and ask [`Program::expr`] for typed expressions.
//!
//! Device code must be understood in full. Host code need not be, since gfortran has the last word
//! on it: what is not understood there becomes [`Type::Unknown`], and only certain faults are reported.

mod acc;
mod alike;
mod arguments;
mod call;
mod declare;
mod definitions;
mod expr;
mod fold;
mod fold_intrinsic;
pub mod intrinsics;
mod liveness;
mod modules;
mod records;
mod scope;
mod typed;
mod types;

use std::cell::OnceCell;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use fold::{converted, extent};
pub use liveness::Need;
pub use typed::{Call, Expr, ExprKind, Subscript, Via};
pub use types::{Type, Value};

use crate::Options;
use crate::problem::Problems;
use crate::source::{Cooked, Span};
use crate::syntax::acc::Directive;
use crate::syntax::ast::{self, Intent, Name, Pass, Space, Target};

macro_rules! arena {
    ($($id:ident => $field:ident: $item:ident,)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(pub u32);

        impl<'a> Index<$id> for Program<'a> {
            type Output = $item<'a>;
            fn index(&self, id: $id) -> &Self::Output {
                &self.$field[id.0 as usize]
            }
        }

        impl IndexMut<$id> for Program<'_> {
            fn index_mut(&mut self, id: $id) -> &mut Self::Output {
                &mut self.$field[id.0 as usize]
            }
        }
    )*};
}

arena! {
    ScopeId => scopes: Scope,
    SymbolId => symbols: Symbol,
    ProcedureId => procedures: Procedure,
    RecordId => records: Record,
}

pub struct Program<'a> {
    pub cooked: &'a Cooked,
    pub problems: Problems,
    pub options: &'a Options,
    pub foreign: Foreign,
    /// The names in declarations that only repeat their type.
    pub redundant: Vec<Span>,
    /// Within `host_data`: the spellings of the designators that stand for their device copies.
    pub on_device: Vec<String>,
    /// The `routine` directives that name a procedure or stand in an interface, by its name.
    routines: FxHashMap<Name, &'a Directive>,
    scopes: Vec<Scope<'a>>,
    symbols: Vec<Symbol<'a>>,
    procedures: Vec<Procedure<'a>>,
    records: Vec<Record<'a>>,
    modules: FxHashMap<Name, ScopeId>,
    /// The external procedures that the program defines.
    externals: FxHashMap<Name, ProcedureId>,
    /// The scope of each unit, by the offset at which the unit starts.
    unit_scopes: FxHashMap<u32, ScopeId>,
    /// For an allocatable, the first that is always allocated with the same bounds.
    alike: OnceCell<FxHashMap<SymbolId, SymbolId>>,
    /// Set while trying whether something is constant: unknown names are then not declared.
    speculating: bool,
    next_enumerator: Option<i64>,
}

/// Whether sources in other languages may define what the Fortran lacks.
#[derive(Clone, Copy)]
pub struct Foreign {
    pub host: bool,
    pub device: bool,
}

#[derive(Default)]
pub struct Scope<'a> {
    pub parent: Option<ScopeId>,
    /// Absent for a construct or a type.
    pub unit: Option<&'a ast::Unit>,
    pub procedure: Option<ProcedureId>,
    /// What is declared here, in order.
    pub symbols: Vec<SymbolId>,
    /// How many of the statements belong to the specification part.
    pub specifications: usize,
    /// Whether the code in it runs on the device.
    pub on_device: bool,
    /// Whether it is one of cufo's own modules, or inside one.
    pub builtin: bool,
    pub save_all: bool,
    /// Its own `routine` directive.
    routine: Option<&'a Directive>,
    names: FxHashMap<Name, SymbolId>,
    generics: FxHashMap<Name, Vec<SymbolId>>,
    /// By first letter; `None` under `implicit none`.
    implicit: [Option<Type>; 26],
    /// Whether it uses a module whose names are not all known.
    open: bool,
    /// Whether a name is public, where the module says so.
    access: FxHashMap<Name, bool>,
    private_by_default: bool,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        const ALLOCATABLE = 1;
        const POINTER = 1 << 1;
        const TARGET = 1 << 2;
        const VALUE = 1 << 3;
        const OPTIONAL = 1 << 4;
        const VOLATILE = 1 << 5;
        const CONTIGUOUS = 1 << 6;
        const SAVE = 1 << 7;
        const PARAMETER = 1 << 8;
        const DUMMY = 1 << 9;
        const RESULT = 1 << 10;
        /// It has a type declaration, not an implicit type.
        const TYPED = 1 << 11;
        const POLYMORPHIC = 1 << 12;
        const ASSUMED_RANK = 1 << 13;
        /// In `common`, `equivalence` or `namelist`, bound to C, or a Cray pointee.
        const PLACED = 1 << 14;
        /// Initialised by a `data` statement.
        const DATA = 1 << 15;
        const COMPONENT = 1 << 16;
        const CRAY_POINTER = 1 << 17;
        /// `character(len=*)`.
        const ASSUMED_LENGTH = 1 << 18;
        /// In an `!$acc declare`.
        const DECLARED = 1 << 19;
        /// In the `link` clause of one, so that only other directives give it a device copy.
        const LINKED = 1 << 20;
        const EQUIVALENCED = 1 << 21;
    }
}

#[derive(Clone, Debug)]
pub enum Class<'a> {
    Variable,
    /// A procedure with a known interface, which a dummy or a pointer may share with others.
    Procedure(ProcedureId),
    /// A procedure with an implicit interface.
    External,
    Intrinsic,
    StatementFunction(&'a [ast::Arg], &'a ast::Expr),
    Record(RecordId),
    /// A name for this selector, in `associate` or `select type`.
    Associate(Rc<Expr>),
    /// Two modules in use give this name different meanings.
    Ambiguous,
    /// A namelist group, or a name from a module that we know only in part.
    Opaque,
}

#[derive(Clone, Debug)]
pub struct Symbol<'a> {
    pub name: Name,
    pub span: Span,
    pub scope: ScopeId,
    pub class: Class<'a>,
    pub ty: Type,
    /// Of character data, if it is constant.
    pub length: Option<u32>,
    /// The Cray pointer of a pointee.
    pub cray_pointer: Option<SymbolId>,
    pub flags: Flags,
    pub space: Space,
    pub intent: Option<Intent>,
    pub shape: Option<&'a ast::ArraySpec>,
    pub dims: Rc<[Dim]>,
    pub init: Option<&'a ast::Expr>,
    /// The values of a `data` statement that sets this variable, whole and alone.
    pub data: &'a [ast::Expr],
    /// The value of a named constant, where it can be worked out.
    pub value: Option<Value>,
    /// The letters of an `ignore_tkr` directive.
    pub ignored: Name,
}

#[derive(Clone, Debug)]
pub struct Dim {
    pub lower: Option<Expr>,
    /// Absent for `:` and `*`.
    pub upper: Option<Expr>,
}

pub struct Procedure<'a> {
    pub unit: &'a ast::Unit,
    pub scope: ScopeId,
    pub dummies: Vec<SymbolId>,
    pub result: Option<SymbolId>,
    /// Whether this is only an interface body.
    pub interface: bool,
}

/// A derived type.
pub struct Record<'a> {
    pub definition: &'a ast::TypeDefinition,
    pub scope: ScopeId,
    pub parent: Option<RecordId>,
    /// Inherited ones first.
    pub components: Vec<SymbolId>,
    bindings: FxHashMap<Name, Binding>,
}

#[derive(Clone)]
enum Binding {
    Specific(Option<ProcedureId>, Pass),
    Generic(Vec<Name>),
}

impl Procedure<'_> {
    pub fn name(&self) -> &Name {
        &self.unit.header.name.name
    }

    pub fn target(&self) -> Target {
        self.unit.header.target
    }
}

impl Dim {
    /// The bounds, if both are constant.
    pub fn constant(&self) -> Option<(i64, i64)> {
        Some((self.lower.as_ref().map_or(Some(1), Expr::integer)?, self.upper.as_ref()?.integer()?))
    }
}

impl Symbol<'_> {
    pub fn has(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.class, Class::Variable) && !self.has(Flags::PARAMETER)
    }

    pub fn rank(&self) -> Option<usize> {
        (!self.has(Flags::ASSUMED_RANK)).then(|| self.shape.map_or(0, |shape| shape.dims.len()))
    }

    /// Whether it is allocatable or a pointer.
    pub fn is_dynamic(&self) -> bool {
        self.has(Flags::ALLOCATABLE | Flags::POINTER)
    }

    /// Whether its last dimension is `:`, so that its extents come with it at run time.
    pub fn has_descriptor(&self) -> bool {
        let last = self.shape.and_then(|shape| shape.dims.last());
        self.has(Flags::ASSUMED_RANK)
            || matches!(last, Some(ast::Expr { kind: ast::ExprKind::Range([_, None, _]), .. }))
    }

    pub fn is_assumed_size(&self) -> bool {
        !self.has_descriptor() && self.dims.last().is_some_and(|dim| dim.upper.is_none())
    }

    pub fn constant_bounds(&self) -> Option<Vec<(i64, i64)>> {
        self.dims
            .iter()
            .map(Dim::constant)
            .collect::<Option<Vec<_>>>()
            .filter(|bounds| Some(bounds.len()) == self.rank())
    }

    pub fn ignores(&self, letter: char) -> bool {
        self.ignored.contains(letter) || (self.ignored.contains('a') && letter != 'c')
    }
}

impl<'a> Program<'a> {
    pub fn new(cooked: &'a Cooked, problems: Problems, options: &'a Options, foreign: Foreign) -> Self {
        Self {
            cooked,
            options,
            foreign,
            problems,
            redundant: Vec::new(),
            on_device: Vec::new(),
            routines: FxHashMap::default(),
            scopes: Vec::new(),
            symbols: Vec::new(),
            procedures: Vec::new(),
            records: Vec::new(),
            modules: FxHashMap::default(),
            externals: FxHashMap::default(),
            unit_scopes: FxHashMap::default(),
            alike: OnceCell::new(),
            speculating: false,
            next_enumerator: None,
        }
    }

    pub fn default_integer(&self) -> Type {
        Type::Integer(self.options.default_integer)
    }

    pub fn default_logical(&self) -> Type {
        Type::Logical(self.options.default_integer)
    }

    /// The name as it was declared.
    pub fn spelling(&self, symbol: SymbolId) -> &'a str {
        self.cooked.text(self[symbol].span)
    }

    pub fn scope_of(&self, unit: &ast::Unit) -> ScopeId {
        self.unit_scopes[&unit.span.lo]
    }

    pub fn procedure_ids(&self) -> impl Iterator<Item = ProcedureId> + use<> {
        (0..self.procedures.len() as u32).map(ProcedureId)
    }

    /// The procedure with the body that an interface describes, if the program has it.
    pub fn definition(&self, id: ProcedureId) -> Option<ProcedureId> {
        if self[id].interface { self.externals.get(self[id].name()).copied() } else { Some(id) }
    }

    pub fn is_in_module(&self, symbol: SymbolId) -> bool {
        self.is_module(self[symbol].scope)
    }

    pub fn is_module(&self, scope: ScopeId) -> bool {
        let unit = self[scope].unit;
        unit.is_some_and(|unit| matches!(unit.header.kind, ast::UnitKind::Module | ast::UnitKind::Submodule))
    }
}
