//! Expressions, with only the parentheses that C++ needs or the user wrote.

use itertools::Itertools;

use super::{Printer, Shared};
use crate::ir::{Access, BinaryOp, Bound, Check, Expr, ExprKind, INDEX, Reduction, Type, UnaryOp, Value};
use crate::sema::intrinsics::{self, Intrinsic};

/// Real intrinsics that C has, under its names for double precision.
const C_FUNCTIONS: &[(&str, &str)] = &[
    ("abs", "fabs"),
    ("acos", "acos"),
    ("acosh", "acosh"),
    ("aint", "trunc"),
    ("anint", "round"),
    ("asin", "asin"),
    ("asinh", "asinh"),
    ("atan", "atan"),
    ("atan2", "atan2"),
    ("atanh", "atanh"),
    ("cbrt", "cbrt"),
    ("ceiling", "ceil"),
    ("cos", "cos"),
    ("cosh", "cosh"),
    ("cospi", "cospi"),
    ("erf", "erf"),
    ("erfc", "erfc"),
    ("erfc_scaled", "erfcx"),
    ("erfcinv", "erfcinv"),
    ("erfinv", "erfinv"),
    ("exp", "exp"),
    ("exp10", "exp10"),
    ("exp2", "exp2"),
    ("expm1", "expm1"),
    ("floor", "floor"),
    ("fma", "fma"),
    ("gamma", "tgamma"),
    ("hypot", "hypot"),
    ("log", "log"),
    ("log10", "log10"),
    ("log1p", "log1p"),
    ("log2", "log2"),
    ("log_gamma", "lgamma"),
    ("max", "fmax"),
    ("min", "fmin"),
    ("mod", "fmod"),
    ("normcdf", "normcdf"),
    ("normcdfinv", "normcdfinv"),
    ("power", "pow"),
    ("rcbrt", "rcbrt"),
    ("rint", "rint"),
    ("rsqrt", "rsqrt"),
    ("sign", "copysign"),
    ("sin", "sin"),
    ("sinh", "sinh"),
    ("sinpi", "sinpi"),
    ("sqrt", "sqrt"),
    ("tan", "tan"),
    ("tanh", "tanh"),
];

/// Whether this is the C name of one of these, in either precision.
pub fn is_mathematical(name: &str) -> bool {
    C_FUNCTIONS.iter().any(|&(_, c)| name.strip_prefix(c).is_some_and(|rest| matches!(rest, "" | "f")))
}

/// Whether a builtin is known to use only the values of its arguments.
pub fn takes_values(builtin: &str) -> bool {
    matches!(builtin, "conjg" | "modulo" | "iand" | "ior" | "ieor")
        || C_FUNCTIONS.iter().any(|&(name, _)| name == builtin)
}

// C++'s precedences, loosest first.
const SELECT: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 2;
const BITS: u8 = 3;
const COMPARISON: u8 = 4;
pub const SUM: u8 = 5;
const PRODUCT: u8 = 6;
const UNARY: u8 = 7;
const PRIMARY: u8 = 8;

/// A byte as it can stand between quotes.
pub(super) fn escaped(byte: u8) -> String {
    match byte {
        b' '..=b'~' if !b"\"'\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    }
}

impl Shared<'_> {
    pub(super) fn literal(&self, value: &Value, ty: Type) -> String {
        let name = self.type_name(ty);
        match (value, ty) {
            (Value::Integer(i64::MIN), _) => format!("({}LL - 1)", i64::MIN + 1),
            (Value::Integer(value), Type::Integer(8)) => format!("{value}LL"),
            (Value::Integer(value), Type::Integer(4)) if *value != i64::from(i32::MIN) => value.to_string(),
            (Value::Integer(value), _) => format!("{name}({value})"),
            (Value::Real(value), Type::Real(4)) if !value.is_finite() => {
                format!("cufo::transfer<float>({}u)", (*value as f32).to_bits())
            }
            (Value::Real(value), _) if !value.is_finite() => format!("cufo::transfer<double>({}ull)", value.to_bits()),
            (Value::Real(value), Type::Real(4)) => format!("{:?}f", *value as f32),
            (Value::Real(value), _) => format!("{value:?}"),
            (Value::Complex(re, im), _) => {
                let part = |value: f64| self.literal(&Value::Real(value), Type::Real(ty.kind().unwrap_or(4)));
                format!("{name}{{{}, {}}}", part(*re), part(*im))
            }
            (Value::Logical(value), _) => value.to_string(),
            (Value::String(text), Type::Text(_)) => {
                format!("{name}{{{{{}}}}}", text.bytes().map(|byte| format!("'{}'", escaped(byte))).join(", "))
            }
            (Value::String(text), _) => {
                format!("cufo::Chars(\"{}\", {})", text.bytes().map(escaped).join(""), text.len())
            }
            (Value::Array(array), _) => {
                format!("{{{}}}", array.items.iter().map(|item| self.literal(item, ty)).join(", "))
            }
            (Value::Record(values), _) => {
                let members = self.module.record(ty).into_iter().flat_map(|record| &record.members);
                format!(
                    "{name}{{{}}}",
                    values.iter().zip(members).map(|(value, member)| self.literal(value, member.ty)).join(", ")
                )
            }
        }
    }
}

impl Printer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> String {
        self.operand(expr, SELECT)
    }

    pub(super) fn list<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        exprs.into_iter().map(|expr| self.expr(expr)).join(", ")
    }

    /// The expression, in parentheses if it binds less tightly than `needed`.
    pub(super) fn operand(&mut self, expr: &Expr, needed: u8) -> String {
        match self.printed(expr) {
            (text, precedence) if precedence < needed => format!("({text})"),
            (text, _) => text,
        }
    }

    /// The expression with exactly its own type in C++, which a logical result or an offset may lack.
    fn typed(&mut self, expr: &Expr) -> String {
        let loose = (expr.ty.is_logical() && expr.root().is_none()) || (expr.ty == INDEX && expr.variable().is_none());
        if loose { self.cast(expr.ty, expr) } else { self.expr(expr) }
    }

    fn cast(&mut self, ty: Type, expr: &Expr) -> String {
        format!("{}({})", self.shared.type_name(ty), self.expr(expr))
    }

    fn printed(&mut self, expr: &Expr) -> (String, u8) {
        let ty = self.shared.type_name(expr.ty);
        let text = match &expr.kind {
            ExprKind::Literal(value) => {
                let text = self.shared.literal(value, if expr.ty == INDEX { Type::INTEGER } else { expr.ty });
                let precedence = if text.starts_with('-') { UNARY } else { PRIMARY };
                return (text, precedence);
            }
            ExprKind::Constant(index) => {
                self.constants.iter().filter(|(known, _)| known == index).map(|(_, name)| name).join("")
            }
            ExprKind::Variable(id) if self.procedure.variables[*id].is_indirect() => {
                return (format!("*{}", self.variables[*id]), UNARY);
            }
            ExprKind::Variable(id) => self.variables[*id].clone(),
            ExprKind::Element(array, subscripts) => match (&array.kind, &subscripts[..]) {
                (ExprKind::Shaped(member, bounds), [subscript]) => {
                    let offset =
                        Expr::arithmetic(BinaryOp::Subtract, subscript.clone(), Expr::int(bounds[0].0, subscript.ty));
                    format!("{}[{}]", self.operand(member, PRIMARY), self.expr(&offset))
                }
                (ExprKind::Described(member), _) if self.shared.module.is_allocatable(member) => {
                    format!("{}({})", self.operand(member, PRIMARY), self.list(subscripts))
                }
                _ => format!("{}({})", self.operand(array, PRIMARY), self.list(subscripts)),
            },
            ExprKind::Member(object, position) => {
                let member = if let Type::Complex(_) = object.ty {
                    ["re", "im"][*position]
                } else {
                    &self.shared.record(object.ty).1[*position]
                };
                format!("{}.{member}", self.operand(object, PRIMARY))
            }
            ExprKind::Shaped(member, bounds) => {
                let bounds = bounds.iter().map(|(lower, upper)| format!("{{{lower}, {upper}}}")).join(", ");
                format!("cufo::shape<int>({}, {{{bounds}}})", self.expr(member))
            }
            ExprKind::Described(member) => format!("cufo::described({})", self.expr(member)),
            ExprKind::Target(member) => format!("cufo::target({})", self.expr(member)),
            ExprKind::Pointee(address) => format!("cufo::pointee<{ty}>({})", self.expr(address)),
            ExprKind::Handle(data) => match &data.kind {
                ExprKind::Variable(id) => self.variables[*id].clone(),
                _ => return self.printed(data.base().unwrap_or(data)),
            },
            ExprKind::Reshaped(address, bounds) => {
                format!("cufo::reshaped<cufo::int64>({}, {})", self.expr(address), self.list(bounds))
            }
            ExprKind::Strided(array) => return self.printed(array),
            ExprKind::Substring(text, bounds) if bounds.is_empty() => {
                format!("cufo::leading<{ty}>({})", self.expr(text))
            }
            ExprKind::Substring(text, bounds) => format!("cufo::substring({}, {})", self.expr(text), self.list(bounds)),
            ExprKind::Section { first, axes, .. } => {
                let axes =
                    axes.iter().map(|axis| format!("{{{}}}", self.list([&axis.extent, &axis.stride]))).join(", ");
                format!("cufo::section<Index>(&{}, {{{axes}}})", self.operand(first, UNARY))
            }
            ExprKind::Address(target) => match &target.kind {
                ExprKind::Variable(id) if self.procedure.variables[*id].shape.rank() == 0 => {
                    return (
                        format!(
                            "{}{}",
                            if self.procedure.variables[*id].is_indirect() { "" } else { "&" },
                            self.variables[*id]
                        ),
                        UNARY,
                    );
                }
                ExprKind::Strided(array) => return self.printed(&array.clone().inside(ExprKind::Address)),
                ExprKind::Variable(_) | ExprKind::Described(_) | ExprKind::Reshaped(..) => {
                    format!("{}.first()", self.operand(target, PRIMARY))
                }
                ExprKind::Shaped(member, _) => return self.printed(member),
                ExprKind::Section { first, .. } => return (format!("&{}", self.operand(first, UNARY)), UNARY),
                _ => return (format!("&{}", self.operand(target, UNARY)), UNARY),
            },
            ExprKind::Absent => "{}".into(),
            ExprKind::Present(id) => {
                let data = if self.procedure.variables[*id].shape.rank() == 0 { "" } else { ".data" };
                return (format!("{}{data} != nullptr", self.variables[*id]), COMPARISON);
            }
            ExprKind::Bound(bound, array, dim) => {
                let query = match bound {
                    Bound::Lower => "lbound",
                    Bound::Upper => "ubound",
                    Bound::Extent => "size",
                    Bound::Stride => "stride",
                };
                let array = if let ExprKind::Described(member) = &array.kind { member } else { array };
                format!("{}.{query}({})", self.operand(array, PRIMARY), dim + 1)
            }
            ExprKind::Paren(inner) => format!("({})", self.expr(inner)),
            ExprKind::Convert(inner) => match (inner.ty, expr.ty) {
                (Type::Complex(_), _) | (_, Type::Complex(_)) => format!("cufo::convert<{ty}>({})", self.expr(inner)),
                (_, Type::Text(_)) => format!("cufo::fitted<{ty}>({})", self.expr(inner)),
                _ => self.cast(expr.ty, inner),
            },
            ExprKind::Unary(..) | ExprKind::Binary(..) => return self.narrowed(expr),
            ExprKind::Builtin(name, args) => return self.builtin(name, args, expr.ty),
            ExprKind::Select(parts) => {
                let [condition, yes, no] = parts.each_ref().map(|part| self.operand(part, OR));
                return (format!("{condition} ? {yes} : {no}"), SELECT);
            }
            ExprKind::Construct(values) => {
                format!("{ty}{{{}}}", values.iter().map(|value| self.typed(value)).join(", "))
            }
            ExprKind::Grid(name, axis) if expr.ty == Type::Boz => format!("{name}.{}", ["x", "y", "z"][*axis]),
            ExprKind::Grid(name, axis) => format!("int({name}.{})", ["x", "y", "z"][*axis]),
            ExprKind::Identity(Reduction::Sum) if matches!(expr.ty, Type::Integer(_) | Type::Real(_)) => {
                return self.printed(&Expr::int(0, Type::INTEGER).convert(expr.ty));
            }
            ExprKind::Identity(operation) => format!("cufo::{operation:?}::identity<{ty}>()"),
            ExprKind::Operation(operation) => format!("cufo::{operation:?}()"),
            ExprKind::Call(callee, args) => self.call(*callee, args),
            ExprKind::Block(body, value) => self.inner_block(body, value),
            ExprKind::Checked(inner, check) => self.checked(inner, *check),
            ExprKind::Position(_) => unreachable!("lowering puts each array expression in a loop"),
        };
        (text, PRIMARY)
    }

    fn checked(&mut self, expr: &Expr, Check { site, access, is_open, is_allocated }: Check) -> String {
        let mut how = format!("cufo::{access:?}").to_ascii_lowercase();
        if matches!(access, Access::Barrier | Access::Fence) {
            return format!("(cufo::meet({how}, {site}), {})", self.expr(expr));
        }
        how.extend(
            [(is_open, " | cufo::open"), (is_allocated, " | cufo::allocated")]
                .map(|(is, flag)| if is { flag } else { "" }),
        );
        match &expr.kind {
            ExprKind::Element(array, subscripts) => {
                format!("cufo::element<{how}>({site}, {}, {})", self.expr(array), self.list(subscripts))
            }
            _ => format!("cufo::checked<{how}>({site}, {})", self.expr(expr)),
        }
    }

    /// C++ widens small integers before it computes, so their results are narrowed again.
    fn narrowed(&mut self, expr: &Expr) -> (String, u8) {
        let (text, precedence) = match &expr.kind {
            ExprKind::Unary(UnaryOp::Not, operand) => (format!("!{}", self.operand(operand, UNARY)), UNARY),
            ExprKind::Unary(_, operand) => (format!("-{}", self.operand(operand, PRIMARY)), UNARY),
            ExprKind::Binary(op, left, right) => self.binary(*op, left, right),
            _ => self.printed(expr),
        };
        match expr.ty {
            Type::Integer(1 | 2) => (format!("{}({text})", self.shared.type_name(expr.ty)), PRIMARY),
            _ => (text, precedence),
        }
    }

    fn infix(&mut self, left: &Expr, op: &str, right: &Expr, precedence: u8) -> (String, u8) {
        // Mixed logical, bit and comparison operators are easier to read, and safer, with parentheses.
        let (needed_left, needed_right) = match precedence {
            OR | AND if matches!(&left.kind, ExprKind::Binary(inner, ..) if (*inner == BinaryOp::Or) == (precedence == OR) && inner.is_logical()) => {
                (precedence, BITS)
            }
            OR | AND => (BITS, BITS),
            BITS | COMPARISON => (SUM, SUM),
            _ => (precedence, precedence + 1),
        };
        (format!("{} {op} {}", self.operand(left, needed_left), self.operand(right, needed_right)), precedence)
    }

    fn binary(&mut self, op: BinaryOp, left: &Expr, right: &Expr) -> (String, u8) {
        match op {
            BinaryOp::Add | BinaryOp::Subtract => self.infix(left, op.spelling(), right, SUM),
            BinaryOp::Multiply | BinaryOp::Divide => self.infix(left, op.spelling(), right, PRODUCT),
            BinaryOp::Power => self.builtin("power", &[left.clone(), right.clone().unwrapped()], left.ty),
            BinaryOp::And => self.infix(left, "&&", right, AND),
            BinaryOp::Or => self.infix(left, "||", right, OR),
            BinaryOp::Eqv | BinaryOp::Neqv => {
                // A logical may hold any number, but a negation is already 0 or 1, and the comparison can undo it.
                let is_negation = |side: &Expr| matches!(side.kind, ExprKind::Unary(UnaryOp::Not, _));
                let [a, b] =
                    [left, right].map(|side| if is_negation(side) { side.clone() } else { side.clone().not() });
                let wants_equal = (op == BinaryOp::Eqv) == (is_negation(left) == is_negation(right));
                self.infix(&a, if wants_equal { "==" } else { "!=" }, &b, COMPARISON)
            }
            BinaryOp::Ne => self.infix(left, "!=", right, COMPARISON),
            _ => self.infix(left, op.spelling(), right, COMPARISON),
        }
    }

    fn builtin(&mut self, name: &str, args: &[Expr], ty: Type) -> (String, u8) {
        if name.starts_with("print") {
            return (self.print(args, name == "print_line"), PRIMARY);
        }
        let operator = [("mod", "%", PRODUCT), ("iand", "&", BITS), ("ior", "|", BITS), ("ieor", "^", BITS)];
        if let (Some((_, op, precedence)), Type::Integer(0 | 4 | 8)) =
            (operator.into_iter().find(|(known, ..)| *known == name), ty)
        {
            return self.infix(&args[0], op, &args[1], precedence);
        }
        let in_c = C_FUNCTIONS
            .iter()
            .find(|(known, _)| *known == name)
            .filter(|_| args.iter().all(|arg| matches!(arg.ty, Type::Real(_))));
        let function = match (in_c, name) {
            (Some((_, c)), _) => format!("{c}{}", if ty == Type::Real(4) { "f" } else { "" }),
            (_, "syncthreads" | "threadfence" | "threadfence_block" | "threadfence_system") => format!("__{name}"),
            (_, "transfer") => format!("cufo::transfer<{}>", self.shared.type_name(ty)),
            (_, "clock64") => "::clock64".into(),
            (_, "__ldcg") => "cufo::fresh".into(),
            _ if intrinsics::find(name).is_some_and(Intrinsic::is_c_function) => name.into(),
            (_, "stop") => "__trap".into(),
            (_, "not") => "cufo::complement".into(),
            _ => format!("cufo::{}", name.trim_start_matches("cufo_").trim_start_matches('_')),
        };
        (format!("{function}({})", args.iter().map(|arg| self.typed(arg)).join(", ")), PRIMARY)
    }

    /// List-directed output, in about the widths that the host uses.
    fn print(&mut self, items: &[Expr], ends_line: bool) -> String {
        let (mut format, mut values) = (String::new(), String::new());
        for (position, item) in items.iter().enumerate() {
            // As on the host, strings that follow each other touch.
            format += if position > 0 && items[position - 1].ty.is_text() && item.ty.is_text() { "" } else { " " };
            let (conversion, value) = match (&item.kind, item.ty) {
                (ExprKind::Literal(Value::String(text)), _) => {
                    format += &text.bytes().map(escaped).join("").replace('%', "%%");
                    continue;
                }
                (_, Type::Character | Type::Text(_)) => ("%s", format!("cufo::Terminated({}).data", self.expr(item))),
                (_, Type::Logical(_)) => ("%c", format!("{} ? 'T' : 'F'", self.operand(item, OR))),
                (_, Type::Integer(8)) => ("%20lld", self.expr(item)),
                (_, Type::Real(4)) => ("%#16.9G", self.expr(item)),
                (_, Type::Real(_)) => ("%#25.17G", self.expr(item)),
                _ => ("%11d", self.expr(item)),
            };
            format += conversion;
            values += &format!(", {value}");
        }
        format!("::printf(\"{format}{}\"{values})", if ends_line { "\\n" } else { "" })
    }
}
