//! Stage 1: gives a source a clear meaning in today's dialects, and leaves its structure alone.

pub(crate) mod lower_torch_calls;
