//! Calls in host code, and how device data is handed to them.

use super::allocate::{Clauses, Object, bounds_of};
use super::{Rewriter, deferred_shape};
use crate::problem::{Problem, Result};
use crate::sema::{Call, Expr, ExprKind, Flags, Subscript, Symbol, SymbolId, Type, Via};
use crate::syntax::ast::{Intent, Space, Target};

impl Rewriter<'_, '_> {
    /// A `call` without chevrons, or an assignment that stands for one.
    pub(super) fn subroutine(&mut self, expr: &Expr) -> Result<()> {
        match &expr.kind {
            ExprKind::Call(call) => self.arguments(call).map(|()| self.redirect(call, expr, false)),
            ExprKind::Intrinsic(intrinsic, args) => match &args[..] {
                _ if intrinsic.name == "mvbits" => self.host_only(expr, "`mvbits`"),
                [Some(address), Some(array), shape] if intrinsic.name == "c_f_pointer" => {
                    self.evaluate(expr)?;
                    self.c_f_pointer(address, array, shape.as_ref())
                }
                [Some(from), Some(to)] if self.is_device(from) != self.is_device(to) => {
                    Err(Problem::device(expr.span, "`move_alloc` cannot move data between the host and the device"))
                }
                _ => self.evaluate(expr).map(drop),
            },
            // `move_alloc` with more arguments, for one.
            _ => expr.operands().into_iter().try_for_each(|operand| self.describe(operand)),
        }
    }

    pub(super) fn arguments(&mut self, call: &Call) -> Result<()> {
        let name = self.text(call.name);
        if call.via != Via::Pointer && call.procedure.is_none_or(|id| self.program.definition(id).is_none()) {
            self.host.undefined.entry(name.to_ascii_lowercase().into()).or_insert(call.name);
            let header = call.procedure.map(|id| &self.program[id].unit.header);
            let symbol = header.map(|header| header.binding.clone().unwrap_or_else(|| header.name.name.to_string()));
            let symbol = symbol.unwrap_or_else(|| name.to_ascii_lowercase());
            self.host.libraries.extend(crate::builtin::library_of(&symbol));
            self.host.undefined.entry(symbol.to_ascii_lowercase().into()).or_insert(call.name);
        }
        match call.procedure.map(|id| self.program[id].target()) {
            Some(Target::Global | Target::GridGlobal) => {
                return Err(Problem::device(
                    call.name,
                    format!("`{name}` is a kernel, so its call needs a launch configuration"),
                )
                .hint(format!("write `call {name}<<<grid, block>>>(...)`")));
            }
            Some(Target::Device) => {
                return Err(Problem::device(
                    call.name,
                    format!("`{name}` is a device procedure, which host code cannot call"),
                )
                .hint("give it `attributes(host, device)` to have it on both"));
            }
            _ => {}
        }
        for (position, actual) in
            call.args.iter().enumerate().filter_map(|(position, arg)| Some((position, arg.as_ref()?)))
        {
            let dummy = call.procedure.map(|id| self.program[id].dummies[position]);
            let suits = call.procedure.zip(dummy).map(|(id, dummy)| self.program.distance(id, dummy, actual).is_some());
            let by_value = dummy.is_some_and(|dummy| self.program[dummy].has(Flags::VALUE));
            let for_device = dummy.is_some_and(|dummy| self.program[dummy].space.is_reachable());
            let is_device = self.is_device(actual) || (for_device && self.program.space(actual).is_reachable());
            let is_address =
                matches!(actual.ty, Type::Record(record) if self.program[record].definition.name.name == "c_ptr");
            // The runtime would take the variable for the data, not what it points to.
            let is_data = |dummy: &Symbol| self.program[dummy.scope].builtin && dummy.ty == Type::Unknown;
            if is_address && actual.is_scalar() && dummy.is_some_and(|dummy| is_data(&self.program[dummy])) {
                return Err(Problem::unsupported(
                    actual.span,
                    format!("this `c_ptr` or `c_devptr` argument of `{name}`"),
                ));
            }
            if let Some(dummy) = dummy.filter(|&dummy| self.program.converts(dummy, actual)) {
                self.convert_integer(actual, dummy)?;
                continue;
            }
            if let Some(kernel) = self.program.kernel_named(actual) {
                if !dummy.is_some_and(|dummy| self.program[self.program[dummy].scope].builtin) {
                    return Err(Problem::unsupported(actual.span, "passing a kernel to a procedure"));
                }
                let index = self.device.procedure(self.program, kernel, actual.span)?;
                self.host.edits.replace(actual.span, format!("{}_4", self.kernel_index(index)));
                continue;
            }
            match (is_device, suits, call.via) {
                _ if matches!(actual.kind, ExprKind::Procedure(_)) => {}
                _ if actual.ty == Type::Boz => {
                    self.type_bits(actual, dummy.map_or(Type::Unknown, |dummy| self.program[dummy].ty))
                }
                (true, Some(true), _) | (true, None, Via::Pointer) if !by_value => self.device_actual(actual, dummy)?,
                (true, None, Via::Generic) => {
                    return Err(Problem::unsupported(call.name, "choosing a procedure for these device arguments"));
                }
                // A C function may well want the address.
                (true, None, _)
                    if call.procedure.is_none()
                        && self.program.foreign.host
                        && !self.program.defines_external(&name.to_ascii_lowercase()) =>
                {
                    self.device_actual(actual, None)?
                }
                (true, None, _) => self.host_only(actual, &format!("`{name}`, which has no device interface,"))?,
                // Without an interface, a host variable may be the callee's business to pass on.
                (false, Some(false), _) if actual.ty == Type::Unknown => drop(self.evaluate(actual)?),
                (is_device, Some(false), _) if !by_value => return Err(self.misplaced(actual, is_device, dummy, name)),
                _ => drop(self.evaluate(actual)?),
            }
            dummy.map_or(Ok(()), |dummy| self.reinterpret(call, dummy, actual))?;
        }
        self.without_interface(call);
        self.note_openacc_call(call);
        self.note_timed_call(call);
        Ok(())
    }

    /// Lets the times of a library's transfer or graph name its line. A condition has no room for that.
    fn note_timed_call(&mut self, call: &Call) {
        const TIMED: [&str; 6] = [
            "cudamemcpy",
            "cudagraphlaunch",
            "cublassetvector",
            "cublasgetvector",
            "cublassetmatrix",
            "cublasgetmatrix",
        ];
        let is_timed = |name: String| TIMED.iter().any(|start| name.starts_with(start));
        if call.procedure.is_some_and(|id| self.program[self.program[id].scope].builtin)
            && is_timed(self.text(call.name).to_ascii_lowercase())
            && self.expansion.is_some()
            && !self.must_be_pure
        {
            let (site, expansion) = (self.site(), self.expansion.get_or_insert_default());
            expansion.before.push(format!("call cufo_at({site})"));
            expansion.after.push("call cufo_at(-1)".into());
        }
    }

    /// An integer for a dummy of another kind. One that the callee sets goes through a temporary.
    fn convert_integer(&mut self, actual: &Expr, dummy: SymbolId) -> Result<()> {
        self.evaluate(actual)?;
        self.uses_runtime = true;
        let dummy = &self.program[dummy];
        if dummy.has(Flags::VALUE) || dummy.intent == Some(Intent::In) || !self.program.is_variable(actual) {
            self.host.edits.replace(actual.span, self.converted(actual, dummy.ty));
            return Ok(());
        }
        let (text, ty) = (self.render(actual.span), self.program.type_name(dummy.ty));
        let Some(expansion) = &mut self.expansion else {
            return Err(Problem::typing(actual.span, format!("`{text}` must be {ty} here")));
        };
        let name = format!("cufo_integer_{}", expansion.declarations.len());
        expansion.declarations.push(format!("{ty} :: {name}"));
        expansion.before.push(format!("{name} = {text}"));
        expansion.after.push(format!("{text} = {name}"));
        self.host.edits.replace(actual.span, name);
        Ok(())
    }

    /// The error for an argument in the wrong memory.
    pub(super) fn misplaced(&self, actual: &Expr, is_device: bool, dummy: Option<SymbolId>, callee: &str) -> Problem {
        let (given, wanted) = if is_device { ("device", "host") } else { ("host", "device") };
        let (text, dummy) = (self.text(actual.span), dummy.map_or("", |dummy| &self.program[dummy].name));
        Problem::device(
            actual.span,
            format!("`{text}` is {given} data, but the argument `{dummy}` of `{callee}` must be {wanted} data"),
        )
    }

    /// One component of each element of an array goes as a copy in the same kind of memory.
    pub(super) fn gathered(&mut self, actual: &Expr, written: bool) -> Result<()> {
        self.copied(actual)?;
        let (Some(rank), Some(_), Some(expansion)) = (actual.rank, actual.ty.kind(), &self.expansion) else {
            return Err(Problem::unsupported(actual.span, "passing this component of a whole array on the device"));
        };
        let (name, text) = (format!("cufo_gathered_{}", expansion.declarations.len()), self.render(actual.span));
        let space = if self.is_device(actual) { Space::Device } else { Space::Managed };
        let object = Object { text: &name, ty: actual.ty, space };
        let mut before = self.allocation(&object, bounds_of(&text, rank), &Clauses::default());
        before.extend(self.transfer([(None, name.clone()), (Some(actual), text.clone())], actual.ty, [false; 2]));
        let after = self.transfer([(Some(actual), text), (None, name.clone())], actual.ty, [false; 2]);
        let declaration =
            format!("{}, allocatable, target :: {name}{}", self.program.type_name(actual.ty), deferred_shape(rank));
        let expansion = self.expansion.get_or_insert_default();
        expansion.declarations.push(declaration);
        expansion.before.extend(before);
        expansion.after.splice(0..0, after.into_iter().filter(|_| written));
        self.host.edits.replace(actual.span, name);
        Ok(())
    }

    /// Device data for a host procedure. Where the callee needs it contiguous, the runtime packs it.
    fn device_actual(&mut self, actual: &Expr, dummy: Option<SymbolId>) -> Result<()> {
        let written = dummy.is_none_or(|dummy| self.program[dummy].intent != Some(Intent::In));
        if self.parted_array(actual).is_some() {
            return self.gathered(actual, written);
        }
        self.designator(actual)?;
        let dummy = dummy.map(|dummy| &self.program[dummy]);
        if self.program.is_contiguous(actual)
            || dummy.is_some_and(|dummy| dummy.has_descriptor() && !dummy.has(Flags::CONTIGUOUS))
        {
            return Ok(());
        }
        let written = u8::from(written);
        let (Some(rank), Some(_), Some(_)) = (actual.rank, actual.ty.kind(), &self.expansion) else {
            return Err(Problem::unsupported(
                actual.span,
                "passing device data that may not be contiguous, in this place,",
            ));
        };
        let (text, site, ty) = (self.render(actual.span), self.site(), self.program.type_name(actual.ty));
        let optional = actual.whole().is_some_and(|id| self.program[id].has(Flags::OPTIONAL));
        let guard = if optional { format!("if (cufo_present({text})) ") } else { String::new() };
        let expansion = self.expansion.get_or_insert_default();
        let packed = format!("cufo_packed_{}", expansion.declarations.len());
        expansion.declarations.push(format!("{ty}, pointer, contiguous :: {packed}{}", deferred_shape(rank)));
        expansion.before.push(format!("nullify({packed})"));
        expansion
            .before
            .push(format!("{guard}call cufo_c_f_pointer(cufo_pack({site}, {text}), {packed}, cufo_shape({text}, 8))"));
        // The callee may change what the subscripts are made of.
        let frozen = format!("{packed}_section");
        let has_subscripts = actual
            .chain()
            .any(|part| matches!(&part.kind, ExprKind::Index(_, all) if !all.iter().all(Subscript::is_whole)));
        if has_subscripts {
            expansion.before.push(format!("associate ({frozen} => {text})"));
        }
        let unpack = format!(
            "{guard}call cufo_unpack({site}, {}, {packed}, {written})",
            if has_subscripts { &frozen } else { &text }
        );
        expansion.after.splice(0..0, std::iter::once(unpack).chain(has_subscripts.then(|| "end associate".into())));
        self.host.edits.replace(actual.span, packed);
        Ok(())
    }
}
