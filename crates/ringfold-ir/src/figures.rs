//! Numbers as messages show them.

use std::fmt;

/// Shows a number to four significant digits.
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded: f64 = format!("{:.3e}", self.0).parse().unwrap_or(self.0);
        if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) {
            f.pad(&rounded.to_string())
        } else {
            f.pad(&format!("{rounded:e}"))
        }
    }
}

/// Shows a count with its noun, which is given in the singular and takes an `s`.
pub struct Counted(pub usize, pub &'static str);

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}
