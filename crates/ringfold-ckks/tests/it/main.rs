//! The scheme, tested through its public API against arithmetic in the clear.

mod arithmetic;
mod automatic;
mod bootstrap;
mod compact;
mod devices;
mod encoding;
mod fixture;
mod linear_transform;
mod noise;
mod parameters;
mod polynomial;
mod real_slots;
mod refusals;
mod security;
mod stages;
mod tracking;
