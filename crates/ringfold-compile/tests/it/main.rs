//! Tests of the passes and analyses through the public interface.

mod folding;
mod functions;
mod requirements;
mod stages;
mod states;
mod text;
mod upgrade;
