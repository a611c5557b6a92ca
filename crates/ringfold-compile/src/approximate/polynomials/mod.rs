//! Polynomials that stand in for a scalar function on [-1, 1].
//!
//! Each way to make them is an [`Approximation`], in a file of its own. A [`Catalogue`] holds those that suit one
//! function, and finds the quickest fit for an error. The same function gives the same fits on every run.

mod catalogue;
mod circuit;
mod composite;
mod filtered;
mod fit;
pub(crate) mod goldschmidt;
mod least_squares;
mod minimax;
mod newton;
mod remez;
mod samples;
pub(crate) mod side_by_side;
pub(crate) mod sign;
#[cfg(test)]
mod tests;

pub(crate) use catalogue::{Approximation, Catalogue, Request, Shape, TargetFunction};
pub(crate) use circuit::{Circuit, Step};
pub(crate) use fit::{Cost, Fit, Prices};
