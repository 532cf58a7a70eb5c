//! `host_data`: within it, some variables are replaced by pointers to their device copies.

use itertools::Itertools;

use super::END;
use crate::host::{Rewriter, deferred_shape};
use crate::manifest::Action;
use crate::problem::{Problem, Result};
use crate::sema::{ExprKind, Type};
use crate::syntax::acc::{Construct, Key};
use crate::syntax::ast::{Stmt, StmtKind};

impl<'a> Rewriter<'_, 'a> {
    pub(super) fn host_data(
        &mut self,
        stmt: &'a Stmt,
        construct: &'a Construct,
        mut statements: Vec<String>,
    ) -> Result<()> {
        let (directive, outer, mut declarations) =
            (&construct.directive, self.program.on_device.len(), vec!["block".to_owned()]);
        let mut pointers = Vec::new();
        for item in directive.args(Key::UseDevice) {
            let Some(data) = self.designated(item)? else { continue };
            let whole = if let ExprKind::Index(whole, _) = &data.kind { whole } else { &data };
            let (text, rank, pointer) =
                (self.render(whole.span), whole.rank.unwrap_or(0), format!("cufo_device_{}", item.span.lo));
            let ty = match self.program.stored_type(whole) {
                Type::Text(length) => format!("character({length})"),
                Type::Character | Type::Unknown => {
                    return Err(Problem::unsupported(item.span, "data of this type in `use_device`"));
                }
                ty => self.program.type_name(ty),
            };
            let is_open = whole.whole().is_some_and(|id| self.program[id].is_assumed_size());
            let mention = self.mention(&text, is_open, Action::Look { if_present: directive.has(Key::IfPresent) });
            let address = format!("{}({mention}, {text})", self.routine("cufo_acc_address", whole.ty));
            let extents = (1..=rank)
                .map(|dim| if is_open && dim == rank { "1_8".into() } else { format!("cufo_size({text}, {dim}, 8)") })
                .join(", ");
            let lower = (1..=rank).map(|dim| format!("cufo_lbound({text}, {dim}, 8):")).join(", ");
            let mut pointing = self.declared_allocation(whole);
            pointing.extend((!pointing.is_empty()).then(|| super::COMMIT.into()));
            pointing.extend(match rank {
                0 => vec![format!("call cufo_c_f_pointer({address}, {pointer})")],
                _ => vec![
                    format!("call cufo_c_f_pointer({address}, {pointer}, [{extents}])"),
                    format!("{pointer}({lower}) => {pointer}"),
                ],
            });
            declarations.push(format!(
                "{ty}, pointer{} :: {pointer}{}",
                if rank > 0 { ", contiguous" } else { "" },
                deferred_shape(rank)
            ));
            statements.push(format!("nullify({pointer})"));
            statements.extend(self.if_present(whole.root(), &text, pointing));
            pointers.push((self.program.cooked.spelling(whole.span), pointer));
        }
        self.host.edits.insert_before(stmt.site.line, declarations.into_iter().chain(statements).chain([END.into()]));
        self.redirect_to(&construct.body, &pointers);
        self.program.on_device.extend(pointers.into_iter().map(|(spelling, _)| spelling));
        self.block(&construct.body);
        self.program.on_device.truncate(outer);
        self.host.edits.insert_after(stmt.extent(), ["end block".into()]);
        Ok(())
    }

    fn redirect_to(&mut self, body: &[Stmt], pointers: &[(String, String)]) {
        for stmt in
            body.iter().filter(|stmt| !matches!(&stmt.kind, StmtKind::Acc(it) if it.directive.kind.is_compute()))
        {
            for expr in stmt.exprs().into_iter().filter(|_| !matches!(stmt.kind, StmtKind::Acc(_))) {
                expr.each(&mut |part| {
                    let found = part.root().and_then(|_| {
                        pointers.iter().find(|(spelling, _)| *spelling == self.program.cooked.spelling(part.span))
                    });
                    if let Some((_, pointer)) = found.filter(|_| !self.host.edits.covers(part.span)) {
                        self.host.edits.replace(part.span, pointer);
                    }
                });
            }
            stmt.bodies().into_iter().for_each(|body| self.redirect_to(body, pointers));
        }
    }
}
