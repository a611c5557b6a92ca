//! The ways in which the values of a ciphertext are lost, each with its remedy.

use zeroize::Zeroize;

/// Why a decryption was refused. The figures tell of the values, and are as secret as those.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Spoilage {
    /// Values that are too large for the modulus.
    #[error(
        "{step} made the values wrap round the modulus: they reach {}, and at their scale, with {levels} \
         levels left, there is room for {}; keep a level more, raise base_bits, or scale the values down",
        figure(*largest), figure(*room)
    )]
    Wrapped { step: &'static str, largest: f64, room: f64, levels: usize },

    /// Values that were too large for a bootstrap.
    #[error(
        "a bootstrap with a bound of {} distorted values that reached {}; give it a bound that covers \
         them, or divide them before it and multiply them after",
        figure(*bound), figure(*largest)
    )]
    BootstrapBound { largest: f64, bound: f64 },

    /// Slots that did not repeat as a bootstrap was told.
    #[error(
        "a bootstrap for a period of {period} mixed up slots that did not repeat every {period} values; \
         give it their period"
    )]
    BootstrapPeriod { period: usize },

    /// Arguments of a Chebyshev series that were too far from its interval.
    #[error(
        "a polynomial of degree {degree} was evaluated outside [-1, 1], at values up to {}, where it \
         magnifies noise past its result; map the values into [-1, 1] first",
        figure(*largest)
    )]
    OutsideInterval { largest: f64, degree: usize },

    /// Noise or rounding that has grown to the size of the values.
    #[error(
        "the decryption is off by {error:.0e} where the values reach {}: the computation magnified its \
         noise or the rounding of a factor; use a larger scale, or keep factors and intermediate \
         values nearer to 1",
        figure(*largest)
    )]
    Noise { error: f64, largest: f64 },
}

impl Zeroize for Spoilage {
    fn zeroize(&mut self) {
        match self {
            Self::Wrapped { largest, .. }
            | Self::BootstrapBound { largest, .. }
            | Self::OutsideInterval { largest, .. } => largest.zeroize(),
            Self::Noise { error, largest } => [error, largest].into_iter().for_each(f64::zeroize),
            Self::BootstrapPeriod { .. } => {}
        }
    }
}

/// `number` to three digits.
fn figure(number: f64) -> String {
    let short = format!("{number:.2e}");
    match short.parse::<f64>() {
        Ok(rounded) if rounded == 0.0 || (1e-3..1e6).contains(&rounded) => rounded.to_string(),
        _ => short,
    }
}
