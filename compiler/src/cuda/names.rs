//! C++ identifiers for Fortran names.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::expr::is_mathematical;

/// C++'s keywords, what the generated code uses unqualified, and macros with lower-case names.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield \
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch \
    template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void \
    volatile wchar_t while xor xor_eq cufo fortran Index threadIdx blockIdx blockDim gridDim warpSize assert errno \
    linux unix offsetof stdin stdout stderr va_arg va_copy va_end va_start math_errhandling alloca dim3";
static RESERVED_WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| RESERVED.split(' ').collect());

/// The names taken in one C++ scope.
#[derive(Default)]
pub struct Names<'n> {
    own: FxHashSet<String>,
    /// A scope whose names must not be hidden.
    outer: Option<&'n Names<'n>>,
}

impl<'n> Names<'n> {
    pub fn within(outer: &'n Self) -> Self {
        Self { own: FxHashSet::default(), outer: Some(outer) }
    }

    pub fn reserve(&mut self, name: &str) {
        self.own.insert(name.into());
    }

    pub fn release(&mut self, name: &str) {
        self.own.remove(name);
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.own.contains(name) || self.outer.is_some_and(|outer| outer.is_taken(name))
    }

    /// A free identifier as close to `wanted` as can be.
    pub fn claim(&mut self, wanted: &str) -> String {
        let words = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name = itertools::join(words, "_");
        // Names in capitals, and CUDA's own, may be macros; in Fortran the case means nothing.
        if (name.len() > 2 && !name.contains(char::is_lowercase)) || name.starts_with("cuda") || name.starts_with("M_")
        {
            name.make_ascii_lowercase();
        }
        if !name.starts_with(char::is_alphabetic) {
            name.insert(0, 'v');
        }
        if RESERVED_WORDS.contains(&*name) || is_mathematical(&name) {
            name.push('_');
        }
        // Counting from the size of the set keeps many claims of one name linear.
        let numbers = (2..10).chain(self.own.len().max(10)..);
        let candidates = std::iter::once(name.clone())
            .chain(numbers.map(|number| format!("{}_{number}", name.trim_end_matches('_'))));
        let free = candidates.into_iter().find(|candidate| !self.is_taken(candidate)).unwrap_or(name);
        self.own.insert(free.clone());
        free
    }
}
