//! Writes a program whose one `host, device` procedure is full of random expressions and loops.
//! The code never overflows or divides by zero, so each result is defined.

use fastrand::Rng;

pub const RESULTS: usize = 50;
pub const THREADS: usize = 40;

/// The largest magnitude of an input.
const INPUT: f64 = 11.0;
const LENGTH: i32 = 6;

/// An expression, and a limit on its magnitude.
type Bounded = (String, f64);

struct Writer(Rng);

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn variable(&mut self, letter: char, kind: u32) -> String {
        format!("{letter}{kind}({})", self.0.i32(1..=LENGTH))
    }

    fn any_integer(&mut self, depth: u32) -> Bounded {
        let kind = self.pick(&[1, 2, 4, 4, 8]);
        self.integer(kind, depth)
    }

    fn any_real(&mut self, depth: u32) -> Bounded {
        let kind = self.pick(&[4, 8]);
        self.real(kind, depth)
    }

    fn integer(&mut self, kind: u32, depth: u32) -> Bounded {
        if depth == 0 {
            let literal = format!("({}_{kind})", self.0.i32(-9..10));
            return (if self.0.u8(..4) == 0 { literal } else { self.variable('i', kind) }, INPUT);
        }
        let ((a, x), (b, y)) = (self.integer(kind, depth - 1), self.integer(kind, depth - 1));
        let (bits, huge) = (8 * kind as i32, 2_f64.powi(8 * kind.min(6) as i32 - 1) - 1.0);
        let (nonzero, shift) = (format!("ior({b}, 1_{kind})"), self.0.i32(0..=bits));
        let narrowed = |text: String| (format!("mod({text}, 50_{kind})"), 50.0);
        let (text, bound) = match self.0.u8(..17) {
            0 => (format!("({a} + {b})"), x + y),
            1 => (format!("(-{a} - {b})"), x + y),
            2 => (format!("({a} * {b})"), x * y),
            3 => (format!("({a} / {nonzero})"), x),
            4 => (format!("{}({a}, {nonzero})", self.pick(&["mod", "modulo"])), y + 1.0),
            5 => (format!("{}({a}, {b})", self.pick(&["max", "min", "sign", "dim"])), x + y),
            6 => (format!("{}({a}, {b})", self.pick(&["iand", "ior", "ieor"])), 2.0 * x.max(y) + 1.0),
            7 => (format!("{}({a})", self.pick(&["abs", "not"])), x + 1.0),
            8 => (format!("(mod({a}, 4_{kind}) ** mod(abs({b}), 4_{kind}))"), 27.0),
            9 => (format!("(ior(mod({a}, 3_{kind}), 1_{kind}) ** mod({b}, 4_{kind}))"), 27.0),
            10 => narrowed(format!("{}({a}, {shift})", self.pick(&["shiftl", "shiftr", "shifta"]))),
            11 => narrowed(format!("{}({a}, {})", self.pick(&["ishft", "ishftc"]), self.0.i32(-bits..=bits))),
            12 => narrowed(format!("{}({a}, {})", self.pick(&["ibset", "ibclr"]), shift % bits)),
            13 => (format!("int({}({a}), {kind})", self.pick(&["popcnt", "poppar", "leadz", "trailz"])), 64.0),
            14 => (format!("merge({a}, {b}, {})", self.logical(depth - 1)), x.max(y)),
            15 => {
                let (real, bound) = self.any_real(depth - 1);
                (format!("{}({real}, {kind})", self.pick(&["int", "nint", "floor", "ceiling"])), bound + 1.0)
            }
            _ => {
                let (other, bound) = self.any_integer(depth - 1);
                (format!("int({other} + {a}, {kind})"), bound + x)
            }
        };
        if bound < huge { (text, bound) } else { (a, x) }
    }

    fn real(&mut self, kind: u32, depth: u32) -> Bounded {
        if depth == 0 {
            let literal = format!("{}.{}_{kind}", self.0.u8(..9), self.pick(&[0, 1, 25, 5, 7]));
            return (if self.0.u8(..4) == 0 { literal } else { self.variable('r', kind) }, INPUT);
        }
        let ((a, x), (b, y)) = (self.real(kind, depth - 1), self.real(kind, depth - 1));
        // Never zero, whose sign two compilers may choose differently.
        let nonzero = format!("merge(abs({b}) + 1, -1.5_{kind}, {b} > 0)");
        match self.0.u8(..11) {
            0 => (format!("({a} + {b})"), x + y),
            1 => (format!("({a} - {b} * {})", self.variable('i', 4)), x + y * INPUT),
            2 => (format!("({a} * {b})"), x * y),
            3 => (format!("({a} / {nonzero})"), x),
            4 => (format!("{}({a}, {nonzero})", self.pick(&["mod", "modulo", "sign"])), x + y + 2.0),
            5 => (format!("{}({a}, {b})", self.pick(&["max", "min", "dim"])), x + y),
            6 => (format!("{}({a})", self.pick(&["abs", "aint", "anint"])), x + 1.0),
            7 => (format!("(-sqrt(abs({a})))"), x + 1.0),
            8 => (format!("({a} ** 2)"), x * x),
            9 => {
                let (other, bound) = if self.0.bool() { self.any_integer(depth - 1) } else { self.any_real(depth - 1) };
                (format!("real({other} / 3 + {a}, {kind})"), bound + x)
            }
            _ => (format!("merge({a}, {b}, {})", self.logical(depth - 1)), x.max(y)),
        }
    }

    fn complex(&mut self, kind: u32, depth: u32) -> String {
        if depth == 0 {
            return format!("cmplx({}, {}, {kind})", self.any_real(0).0, self.any_integer(0).0);
        }
        let (a, b) = (self.complex(kind, depth - 1), self.complex(kind, depth - 1));
        match self.0.u8(..5) {
            0 => format!("({a} - conjg({b}))"),
            1 => format!("({a} * {b})"),
            2 => format!("({a} / ({b} + (0.0, 0.3)))"),
            3 => format!("({} * {a} + {})", self.real(kind, 0).0, self.any_integer(0).0),
            _ => format!("cmplx(aimag({a}), real({b}), {kind})"),
        }
    }

    fn logical(&mut self, depth: u32) -> String {
        let comparison = self.pick(&["<", "<=", "==", "/=", ".gt.", ".ge."]);
        match self.0.u8(..if depth == 0 { 3 } else { 5 }) {
            0 => format!("{} {comparison} {}", self.any_integer(depth).0, self.any_integer(depth).0),
            1 => format!("{} {comparison} {}", self.any_real(depth).0, self.any_integer(depth).0),
            2 => format!("btest({}, {})", self.any_integer(depth).0, self.0.u8(..8)),
            3 => format!(".not. ({})", self.logical(depth - 1)),
            _ => format!(
                "{} {} {}",
                self.logical(depth - 1),
                self.pick(&[".and.", ".or.", ".eqv.", ".neqv."]),
                self.logical(depth - 1)
            ),
        }
    }

    /// A function whose last digits depend on the library, so nothing is computed from it.
    fn smooth(&mut self) -> String {
        let kind = self.pick(&[4, 8]);
        let (x, z) = (format!("mod({}, 0.95_{kind})", self.real(kind, 2).0), self.complex(kind, 0));
        match self.0.u8(..5) {
            0 => format!(
                "{}({x})",
                self.pick(&[
                    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "erf", "erfc", "atanh"
                ])
            ),
            1 => format!(
                "{}({x} + 2)",
                self.pick(&["log", "log10", "gamma", "log_gamma", "acosh", "asinh", "bessel_j0", "bessel_y1"])
            ),
            2 => format!("{}({x} + 1, {})", self.pick(&["atan2", "hypot"]), self.real(kind, 1).0),
            3 => format!("({x} + 2) ** {}", if self.0.bool() { self.any_integer(0).0 } else { self.any_real(0).0 }),
            _ => format!("{}({z} / 4 + (0.0, 0.1))", self.pick(&["exp", "log", "sqrt", "sin", "cos", "abs"])),
        }
    }

    fn section(&mut self, array: &str, extent: i32) -> String {
        let step = self.0.i32(1..=(LENGTH - 1) / (extent - 1).max(1));
        let first = self.0.i32(1..=LENGTH - (extent - 1) * step);
        let last = first + (extent - 1) * step;
        if self.0.bool() {
            format!("{array}({first}:{last}:{step})")
        } else {
            format!("{array}({last}:{first}:-{step})")
        }
    }

    /// Statements that leave a result in `k`.
    fn arrays(&mut self) -> String {
        let extent = self.0.i32(1..=LENGTH);
        let [target, a, b, c] = ["w", "w", "i4", "w"].map(|array| self.section(array, extent));
        let statement = match self.0.u8(..6) {
            0 => format!("{target} = {a} * 2 - {b} + w(2)"),
            1 => format!("where ({a} > {b}) {target} = {c} + 1"),
            2 => format!(
                "where ({a} > 0)\n{target} = -{c}\nelsewhere ({c} < {b})\n{a} = 7\nelsewhere\n{c} = {target}\nend where"
            ),
            3 => format!("{target} = cshift({a}, i4(1)) + maxval({c}) + dot_product({a}, {b})"),
            4 => format!("forall (i = 2:{LENGTH}, i4(i) > 0) w(i) = w(i - 1) - i"),
            _ => format!("{target} = merge({a}, minloc({c}, 1), {b} > 0) * count({a} > {b})"),
        };
        format!("w = i2\n{statement}\nk = sum(w * [(7**i, i = 1, {LENGTH})])")
    }

    /// A nest of loops with random bounds and ways out, which leaves a result in `k`.
    fn loops(&mut self, id: usize) -> String {
        let mut bounds = || {
            let step = if self.0.bool() {
                format!("ior(mod({}, 4), 1)", self.variable('i', 4))
            } else {
                self.pick(&["1", "2", "-1", "-3"]).into()
            };
            format!(
                "{}, {}, {step}",
                self.any_integer(0).0,
                if self.0.bool() { "mod(k, 9)".into() } else { self.any_integer(0).0 }
            )
        };
        let (outer, inner) = (bounds(), bounds());
        let leave = self.pick(&["cycle", "exit", "cycle nest", "exit nest"]).replace("nest", &format!("nest{id}"));
        format!(
            "k = 5; j = 0\nnest{id}: do i = {outer}\ndo j = {inner}\nselect case (i + j)\ncase (:-3, 4)\nk = k + 1\ncase (0:2)\n{leave}\nend select\n\
             k = mod(3 * k + i - j, 1009)\nend do\nk = k + j\nend do nest{id}\nk = 10000 * k + 100 * i + j"
        )
    }

    fn result(&mut self, id: usize) -> String {
        let (before, value) = match self.0.u8(..10) {
            0..=2 => (String::new(), self.any_integer(3).0),
            3 | 4 => (String::new(), self.any_real(3).0),
            5 => (String::new(), format!("merge(1, 0, {})", self.logical(2))),
            6 | 7 => {
                let kind = self.pick(&[4, 8]);
                return format!(
                    "close({id}) = .true.\nout({id}) = {}",
                    if self.0.bool() { self.smooth() } else { self.complex(kind, 2) }
                );
            }
            8 => (self.arrays(), "k".into()),
            _ => (self.loops(id), "k".into()),
        };
        format!("{before}\nout({id}) = {value}")
    }
}

pub fn program(seed: u64) -> String {
    let mut writer = Writer(Rng::with_seed(seed));
    let body = (1..=RESULTS).map(|id| writer.result(id)).collect::<Vec<_>>().join("\n");
    format!(
        "module random_code
  implicit none
contains
  attributes(host, device) subroutine compute(t, out, close)
    integer, value :: t
    complex(8) :: out({RESULTS})
    logical :: close({RESULTS})
    integer(1) :: i1({LENGTH})
    integer(2) :: i2({LENGTH})
    integer :: i4({LENGTH}), w({LENGTH}), i, j, k
    integer(8) :: i8({LENGTH})
    real :: r4({LENGTH})
    real(8) :: r8({LENGTH})
    do i = 1, {LENGTH}
      i1(i) = mod(t * 7 + i * i, 23) - 11
      i2(i) = mod(t * t + 5 * i, 19) - 9
      i4(i) = mod(t * i * 13 + i, 23) - 11
      i8(i) = mod(t * 3 + i * 11, 17) - 8
      r4(i) = (mod(t * 5 + i * 29, 83) - 41) / 4.0
      r8(i) = (mod(t * i * 17 + 3, 101) - 50) / 6d0
    end do
    close = .false.
{body}
  end subroutine

  attributes(global) subroutine on_device(out, close)
    complex(8) :: out({RESULTS}, *)
    logical :: close({RESULTS}, *)
    call compute(threadIdx%x, out(:, threadIdx%x), close(:, threadIdx%x))
  end subroutine
end module

program compare
  use random_code
  implicit none
  complex(8) :: got({RESULTS}, {THREADS}), wanted({RESULTS})
  complex(8), device :: got_d({RESULTS}, {THREADS})
  logical :: close({RESULTS})
  logical, device :: close_d({RESULTS}, {THREADS})
  integer :: t, id, agreed = 0
  call on_device<<<1, {THREADS}>>>(got_d, close_d)
  got = got_d
  do t = 1, {THREADS}
    call compute(t, wanted, close)
    do id = 1, {RESULTS}
      if (abs(got(id, t) - wanted(id)) <= merge(1d-5 * (1 + abs(wanted(id))), 0d0, close(id))) then
        agreed = agreed + 1
      else
        print *, 'result', id, 'of thread', t, 'is', got(id, t), 'not', wanted(id)
      end if
    end do
  end do
  print '(i0, a)', agreed, ' results agree'
end program
"
    )
}
