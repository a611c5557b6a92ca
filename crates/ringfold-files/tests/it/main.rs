//! Containers, and the files of keys and values.

mod containers;
mod stored;
