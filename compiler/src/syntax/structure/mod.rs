//! Nests statements into constructs and program units.

mod acc;

use std::iter::Peekable;

use super::ast::*;
use super::parser::{Item, ItemKind};
use crate::problem::{Problem, Result};
use crate::source::Span;

const MOST_DEPTH: usize = 200;

pub fn units(items: Vec<Item>) -> Result<Vec<Unit>> {
    let mut builder =
        Builder { items: items.into_iter().peekable(), depth: 0, last_label: None, last: Span::default() };
    let mut units = Vec::new();
    while let (routines, Some(first)) = (builder.routines(), builder.items.peek()) {
        let start = first.site.line;
        let mut unit = match builder.header() {
            Some((header, site)) => builder.unit(header, Some(site), start)?,
            None => {
                builder.unit(Header::new(UnitKind::Program, Ident { name: "main".into(), span: start }), None, start)?
            }
        };
        unit.body.splice(0..0, routines);
        units.push(unit);
    }
    Ok(units)
}

struct Builder {
    items: Peekable<std::vec::IntoIter<Item>>,
    depth: usize,
    /// The label of the last statement taken, which may end several loops at once.
    last_label: Option<Label>,
    last: Span,
}

fn end_keyword(head: &Head) -> &'static str {
    match head {
        Head::If(_) | Head::ElseIf(_) | Head::Else => "if",
        Head::Do(..) => "do",
        Head::SelectCase(_) | Head::Case(_) | Head::SelectType(..) | Head::Guard(_) => "select",
        Head::Where(_) | Head::ElseWhere(_) => "where",
        Head::Forall(_) => "forall",
        Head::Associate(_) => "associate",
        Head::Block => "block",
    }
}

fn may_follow(previous: &Head, next: &Head) -> bool {
    matches!(
        (previous, next),
        (Head::If(_) | Head::ElseIf(_), Head::ElseIf(_) | Head::Else)
            | (Head::SelectCase(_) | Head::Case(_), Head::Case(_))
            | (Head::SelectType(..) | Head::Guard(_), Head::Guard(_))
            | (Head::Where(_) | Head::ElseWhere(Some(_)), Head::ElseWhere(_))
    )
}

impl Builder {
    fn next_if(&mut self, test: impl FnOnce(&ItemKind) -> bool) -> Option<Item> {
        let item = self.items.next_if(|item| test(&item.kind))?;
        (self.last_label, self.last) = (item.site.label, item.site.line);
        Some(item)
    }

    fn header(&mut self) -> Option<(Header, Site)> {
        let Item { site, kind } =
            self.next_if(|kind| matches!(kind, ItemKind::Header(_) | ItemKind::ModuleProcedure(_)))?;
        match kind {
            ItemKind::Header(header) => Some((*header, site)),
            ItemKind::ModuleProcedure(mut names) => Some((Header::new(UnitKind::Procedure, names.remove(0)), site)),
            _ => None,
        }
    }

    /// Takes the `end` of what `opening` began. A program unit may have a bare one.
    fn end(&mut self, keyword: &str, name: Option<&Ident>, opening: Span, bare: bool) -> Result<Site> {
        let fits = |kind: &ItemKind| matches!(kind, ItemKind::End(found, _) if *found == keyword || (bare && found.is_empty()));
        match (self.next_if(fits), name) {
            (Some(Item { kind: ItemKind::End(_, Some(found)), .. }), Some(name)) if found.name != name.name => {
                Err(Problem::syntax(found.span, format!("expected `{}` after `end {keyword}`", name.name)))
            }
            (Some(item), _) => Ok(item.site),
            (None, _) => Err(match self.items.peek() {
                Some(Item { site, kind: ItemKind::AccEnd(kind, _) }) => {
                    Problem::syntax(site.span, format!("no `{}` construct can end here", kind.name()))
                }
                Some(item) => {
                    Problem::syntax(item.site.span, format!("expected `end {keyword}` before this statement"))
                }
                None => {
                    Problem::syntax(opening, format!("the file ends before the `end {keyword}` for this statement"))
                }
            }),
        }
    }

    fn nested<T>(&mut self, span: Span, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MOST_DEPTH {
            return Err(Problem::syntax(span, format!("constructs are nested more than {MOST_DEPTH} deep")));
        }
        self.depth += 1;
        let value = inner(self);
        self.depth -= 1;
        value
    }

    fn unit(&mut self, header: Header, header_site: Option<Site>, start: Span) -> Result<Unit> {
        let body = self.block(None)?;
        let contains = self.next_if(|kind| matches!(kind, ItemKind::Contains)).map(|item| item.site);
        let mut children = Vec::new();
        while let Some((routines, (header, site))) = contains.and_then(|_| Some((self.routines(), self.header()?))) {
            let mut child = self.procedure(header, site)?;
            child.body.splice(0..0, routines);
            children.push(child);
        }
        let keyword = match header.kind {
            UnitKind::Program => "program",
            UnitKind::Module => "module",
            UnitKind::Submodule => "submodule",
            UnitKind::BlockData => "blockdata",
            UnitKind::Subroutine => "subroutine",
            UnitKind::Function => "function",
            UnitKind::Procedure => "procedure",
        };
        let end = self.end(keyword, header_site.map(|_| &header.name), start, true)?;
        Ok(Unit { header, header_site, body, contains, children, end, span: start.to(end.line) })
    }

    fn procedure(&mut self, header: Header, site: Site) -> Result<Unit> {
        if !matches!(header.kind, UnitKind::Subroutine | UnitKind::Function | UnitKind::Procedure) {
            return Err(Problem::syntax(site.span, "expected a subroutine, a function or `end`"));
        }
        self.nested(site.span, |builder| builder.unit(header, Some(site), site.line))
    }

    /// Statements up to one that divides or ends something, or through the one labelled `until`.
    fn block(&mut self, until: Option<Label>) -> Result<Vec<Stmt>> {
        let mut body = Vec::new();
        loop {
            let stmt = match self.next_if(|kind| matches!(kind, ItemKind::CufKernel(_))) {
                Some(Item { site, kind: ItemKind::CufKernel(directive) }) => {
                    Some(self.kernel_loop(site, directive, &mut body)?)
                }
                _ => self.statement()?,
            };
            let Some(stmt) = stmt else { break };
            body.push(stmt);
            if until.is_some() && self.last_label == until {
                if let Some(Stmt { site, kind: StmtKind::Acc(construct) }) = body.last()
                    && construct.directive.kind.is_compute()
                {
                    let problem = Problem::unsupported(
                        site.span,
                        "a compute construct that shares its last statement with a host loop",
                    );
                    return Err(problem.hint("give each loop its own `end do`"));
                }
                break;
            }
        }
        // Most bodies are a few statements, and the room for more would be much of the tree.
        body.shrink_to_fit();
        Ok(body)
    }

    /// The loop that a directive is for. nvfortran lets assignments stand between them, which go to `body`.
    fn kernel_loop(&mut self, mut site: Site, directive: Box<CufKernel>, body: &mut Vec<Stmt>) -> Result<Stmt> {
        let start = body.len();
        loop {
            match self.nested(site.span, Self::statement)? {
                Some(stmt) if matches!(stmt.kind, StmtKind::Assign(..)) => body.push(stmt),
                Some(nest) if matches!(&nest.kind, StmtKind::Construct(nest) if end_keyword(&nest.arms[0].head) == "do") =>
                {
                    if body.len() > start {
                        site.line = nest.site.line;
                    }
                    return Ok(Stmt { site, kind: StmtKind::CufKernel(directive, Box::new(nest)) });
                }
                _ => return Err(Problem::syntax(site.span, "expected a `do` loop after this directive")),
            }
        }
    }

    fn statement(&mut self) -> Result<Option<Stmt>> {
        use ItemKind::*;
        let next = self.next_if(|kind| matches!(kind, Stmt(_) | Open(..) | Interface(_) | Type(_) | Acc(..)));
        let Some(Item { site, kind }) = next else { return Ok(None) };
        let kind = self.nested(site.span, |builder| match kind {
            Open(name, head) => builder.construct(site, name, head).map(StmtKind::Construct),
            Interface(generic) => builder.interface(site, generic).map(StmtKind::Spec),
            Type(definition) => builder.type_definition(site, definition).map(StmtKind::Spec),
            Acc(directive, of_loop) => builder.acc(site, *directive, of_loop),
            Stmt(kind) => Ok(kind),
            _ => Err(Problem::syntax(site.span, "this statement is out of place")),
        })?;
        Ok(Some(super::ast::Stmt { site, kind }))
    }

    fn construct(&mut self, site: Site, name: Option<Ident>, head: Head) -> Result<Construct> {
        let keyword = end_keyword(&head);
        let until = if let Head::Do(Some((label, _)), _) = head { Some(label) } else { None };
        let mut arms = vec![Arm { site, head, body: self.block(until)? }];
        if until.is_some() && self.last_label == until && !arms[0].body.is_empty() {
            return Ok(Construct { name, arms, end: None });
        }
        while let Some(Item { site, kind: ItemKind::Arm(head) }) =
            self.next_if(|kind| matches!(kind, ItemKind::Arm(next) if may_follow(&arms[arms.len() - 1].head, next)))
        {
            arms.push(Arm { site, head, body: self.block(None)? });
        }
        if let Some(stray) = arms[0].body.first().filter(|_| keyword == "select") {
            return Err(Problem::syntax(stray.site.span, "expected the first case of this `select`"));
        }
        let end = self.end(keyword, name.as_ref(), site.span, false);
        match until {
            Some(label) if self.last_label != until => {
                Err(Problem::syntax(site.span, format!("no statement labelled {label} ends this loop")))
            }
            _ => Ok(Construct { name, arms, end: Some(end?) }),
        }
    }

    fn interface(&mut self, site: Site, generic: Option<Ident>) -> Result<Spec> {
        let mut interface = Interface { generic, bodies: Vec::new(), lists: Vec::new() };
        let inside = |kind: &ItemKind| {
            matches!(
                kind,
                ItemKind::Header(_)
                    | ItemKind::ModuleProcedure(_)
                    | ItemKind::Stmt(StmtKind::Spec(Spec::Procedure { .. }))
            )
        };
        while let Some(Item { site, kind }) = self.next_if(inside) {
            match kind {
                ItemKind::Header(header) => interface.bodies.push(self.procedure(*header, site)?),
                ItemKind::ModuleProcedure(names) => interface.lists.push((site.span, names)),
                ItemKind::Stmt(StmtKind::Spec(Spec::Procedure { entities, .. })) => {
                    interface.lists.push((site.span, entities.into_iter().map(|entity| entity.name).collect()));
                }
                _ => {}
            }
        }
        self.end("interface", None, site.span, false)?;
        Ok(Spec::Interface(Box::new(interface), site.line.to(self.last)))
    }

    fn type_definition(&mut self, site: Site, mut definition: Box<TypeDefinition>) -> Result<Spec> {
        definition.components = self.block(None)?;
        if self.next_if(|kind| matches!(kind, ItemKind::Contains)).is_some() {
            definition.bindings = self.block(None)?;
        }
        self.end("type", Some(&definition.name), site.span, false)?;
        Ok(Spec::Type(definition, site.line.to(self.last)))
    }
}
