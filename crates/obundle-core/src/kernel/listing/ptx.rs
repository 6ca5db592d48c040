//! PTX, which is text already.

use gpu_code_object::Kernel;

use super::{Listing, without_numbers_after};

pub fn list(kernel: &Kernel<'_>) -> Listing {
    let mut listing = Listing::default();
    for line in String::from_utf8_lossy(kernel.code.unwrap_or_default()).lines() {
        listing.show(line);
        let line = (line.trim())
            .replace(&format!("{}_param_", kernel.name), "param_")
            .replace(&format!(".entry {}", kernel.name), ".entry ");
        if !line.is_empty() && !line.starts_with(".loc\t") && !line.starts_with(".loc ") {
            listing.compare(&without_numbers_after(&line, "$L__BB"));
        }
    }
    listing
}
