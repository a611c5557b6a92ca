//! A number of bytes, as people read and write it.

use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use ringfold_ir::{Error, ErrorKind};

/// A number of bytes. It displays in decimal units, and parses from text such as `8GB`, `1.5 GiB` or `2e9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).display().si().fmt(f)
    }
}

impl FromStr for Bytes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        let bytes = number.map(|number| number as u64).or(text.parse().ok().map(|ByteSize(n)| n));
        bytes.filter(|&bytes| bytes > 0).map(Self).ok_or_else(|| {
            let advice = "write a number of bytes, or one such as 8GB or 512MiB";
            Error::new(ErrorKind::Input, format!("{text:?} is no size; {advice}"))
        })
    }
}
