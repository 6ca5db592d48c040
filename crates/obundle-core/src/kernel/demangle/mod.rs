//! C++ names for display. The mangled name stays the identity.

mod guard;

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

pub use guard::{check_allocation, has_given_up};

/// A short name can refer back to its own parts until it expands to terabytes.
const MAX_DEMANGLED_LEN: usize = 256 << 10;
const MAX_MANGLED_LEN: usize = 64 << 10;
/// Expression templates in real kernels nest deeper than the crate's default allows.
const MAX_DEPTH: u32 = 256;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= MAX_DEMANGLED_LEN {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

fn demangle_with(name: &str, options: DemangleOptions) -> Option<String> {
    if !name.starts_with("_Z") || name.len() > MAX_MANGLED_LEN {
        return None;
    }
    let name = name.to_owned();
    guard::run(move || {
        let symbol =
            Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(MAX_DEPTH))
                .ok()?;
        let mut text = Bounded(String::new());
        symbol
            .structured_demangle(&mut text, &options.recursion_limit(2 * MAX_DEPTH))
            .ok()?;
        Some(text.0)
    })?
}

/// The demangled name, or `None` if `name` is not a mangled one or is too much for the demangler.
pub fn demangle(name: &str) -> Option<String> {
    demangle_with(name, DemangleOptions::new().hide_expression_literal_types())
}

/// A kernel's name without its parameters: `blas::gemm<float, 4>` for `blas::gemm<float, 4>(float*)`.
pub fn without_signature(name: &str) -> String {
    let name = gpu_code_object::stable_name(name);
    demangle_with(&name, DemangleOptions::new().no_return_type().no_params())
        .unwrap_or_else(|| name.into_owned())
}

/// The template that a kernel is an instance of: `blas::gemm` for `blas::gemm<float, 4>(float*)`.
pub fn template(name: &str) -> String {
    let name = gpu_code_object::stable_name(name);
    let Some(text) = demangle_with(&name, DemangleOptions::new().no_return_type().no_params())
    else {
        return outer_names(&name).unwrap_or_else(|| name.into_owned());
    };
    let mut depth = 0usize;
    let is_outside_brackets = |c: &char| {
        let before = depth;
        match c {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        before == 0 && depth == 0
    };
    text.chars().filter(is_outside_brackets).collect()
}

/// The identifiers that a mangled name begins with, for a name that cannot be demangled in full.
fn outer_names(name: &str) -> Option<String> {
    let mut rest = name.strip_prefix("_Z")?.trim_start_matches(['N', 'L']);
    let mut parts = Vec::new();
    while let Some(digits @ 1..) = rest.find(|c: char| !c.is_ascii_digit()) {
        let (part, tail) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        parts.push(part);
        rest = tail.trim_start_matches('L');
    }
    (!parts.is_empty()).then(|| parts.join("::"))
}
