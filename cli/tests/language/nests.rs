//! Writes a program of random OpenACC constructs, each of which runs once on the device and once on the host.
//! All data is integer and stays small, so the two must agree exactly.

use fastrand::Rng;

pub const CONSTRUCTS: usize = 10;

struct Writer(Rng);

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    fn header(&mut self, counter: &str, last: &str) -> String {
        let forms = [format!("1, {last}"), format!("{last}, 1, -1"), format!("2, {last}, 2")];
        format!("do {counter} = {}", self.0.choice(forms).unwrap())
    }

    fn element(&mut self) -> String {
        let first = self.pick(&["i", "i", "i", "i", "i + 1", "i - 1", "n + 1 - i", "1"]);
        let second = self.pick(&["j", "j", "j", "j", "j + 1", "j - 1", "0"]);
        format!("{}({first}, {second})", self.pick(&["a", "b"]))
    }

    /// Any statement at all, so that the analysis must find out whether the loops around it are independent.
    fn unknown(&mut self) -> String {
        let (target, value) = (self.element(), self.element());
        match self.0.u8(..9) {
            0 => format!("s = s + {value}"),
            1 => format!("if ({value} > top) top = {value}"),
            2 => format!("t = {value}\n{target} = mod(t + j, 97)"),
            3 => format!("{target} = mod(t, 97)\nt = {value}"),
            4 => format!("v(j) = mod(v(j) + {value}, 97)"),
            5 => format!("if (mod({value}, 3) == 0) t = i"),
            _ => format!("{target} = mod({value} + {} + i, 97)", self.element()),
        }
    }

    fn kernels(&mut self) -> String {
        let mut nest = || {
            if self.0.u8(..5) == 0 {
                let source = self.pick(&["a(0:n - 1, 1:m)", "a(1:n, 1:m)", "b(n:1:-1, 1:m)", "a(1:n, 2:m + 1)"]);
                return format!("a(1:n, 1:m) = mod({source} + t, 97)\ns = s + sum(b(1:n, 1))");
            }
            let mut headers = [self.header("j", "m"), self.header("i", "n")];
            self.0.shuffle(&mut headers);
            let body = (0..self.0.u8(1..3)).map(|_| self.unknown()).collect::<Vec<_>>();
            format!("{}\n{}\nend do\nend do", headers.join("\n"), body.join("\n"))
        };
        format!("!$acc kernels if(there)\n{}\n{}\n!$acc end kernels", nest(), nest())
    }

    /// Work on column `j` alone, which may use `w` and `p` once it has set them.
    fn column(&mut self) -> String {
        let (level, header) = (self.pick(&["vector", "worker", "", "seq"]), self.header("i", "n"));
        let inner = |clauses: &str, body: &str| format!("!$acc loop {level} {clauses}\n{header}\n{body}\nend do");
        match self.0.u8(..9) {
            0 => inner("", "w(i) = mod(a(i, j) + p, 97)"),
            1 => inner("", "b(i, j) = mod(w(n + 1 - i) + v(j), 97)"),
            2 => inner("reduction(+:p)", "p = p + w(i) + b(i, j)"),
            3 => inner("reduction(+:s)", "s = s + a(i, j)"),
            4 => inner("private(q)", "q = [a(i, j), w(i)]\na(i, j) = mod(q(1 + mod(i, 2)) + 1, 97)"),
            5 => "v(j) = mod(v(j) + p + w(3), 97)\ns = s + 1".into(),
            6 => "do i = 2, n\nw(i) = mod(w(i) + w(i - 1), 97)\nend do".into(),
            7 => format!("if (mod(v(j), 2) == 0) then\n{}\nend if", self.column()),
            _ => inner("", "!$acc atomic\nv(j) = v(j) + mod(w(i), 3)"),
        }
    }

    fn parallel(&mut self) -> String {
        let sizes = self.pick(&["", "num_gangs(3)", "vector_length(32)", "num_gangs(2) vector_length(64)"]);
        let [outer, inner] = [["private(w)", ""], ["", "private(w)"]][self.0.usize(..2)];
        let work = (0..4).map(|_| self.column()).collect::<Vec<_>>().join("\n");
        format!(
            "!$acc parallel if(there) {sizes} {outer}\n!$acc loop gang private(p) reduction(+:s) {inner}\n{}\np = j\n\
             !$acc loop vector\ndo i = 1, n\nw(i) = a(i, j)\nend do\n{work}\nv(j) = mod(v(j) + p + w(n), 97)\n\
             end do\n!$acc end parallel",
            self.header("j", "m")
        )
    }
}

pub fn program(seed: u64) -> String {
    let mut writer = Writer(Rng::with_seed(seed));
    let case = |id| format!("case ({id})\n{}", if id % 2 == 0 { writer.kernels() } else { writer.parallel() });
    let cases = (1..=CONSTRUCTS).map(case).collect::<Vec<_>>().join("\n");
    format!(
        "program compare
  implicit none
  integer :: id, agreed = 0
  do id = 1, {CONSTRUCTS}
    if (all(outcome(id, .true., 70, 9) == outcome(id, .false., 70, 9))) then
      agreed = agreed + 1
    else
      print *, 'construct', id, 'differs'
    end if
  end do
  print '(i0, a)', agreed, ' constructs agree'
contains
  function outcome(id, there, n, m)
    integer, intent(in) :: id, n, m
    logical, intent(in) :: there
    integer, allocatable :: outcome(:)
    integer :: a(0:n + 1, 0:m + 1), b(0:n + 1, 0:m + 1), v(m), w({length}), q(2), i, j, p, s, t, top
    a = reshape([(mod(i * i, 89), i = 1, size(a))], shape(a))
    b = mod(7 * a + 3, 83)
    v = a(1, 1:m)
    s = 5; t = 4; top = 3
    select case (id)
{cases}
    end select
    outcome = [a, b, v, s, t, top]
  end function
end program
",
        length = if seed.is_multiple_of(2) { "n" } else { "70" }
    )
}
