//! What a file holds.

use std::fmt;

macro_rules! kinds {
    ($($kind:ident = $name:literal, $words:literal;)*) => {
        /// What a file holds. It displays as a phrase for messages, such as "a secret key".
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = concat!("It holds ", $words, ".")] $kind,)*
        }

        impl Kind {
            /// The name in the file's header.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            /// The kind with this name.
            #[doc(hidden)]
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$kind),)* _ => None }
            }
        }

        impl fmt::Display for Kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$kind => $words,)* })
            }
        }
    };
}

kinds! {
    Parameters = "parameters", "parameters";
    SecretKey = "secret-key", "a secret key";
    PublicKey = "public-key", "a public key";
    EvaluationKeys = "evaluation-keys", "evaluation keys";
    Plaintext = "plaintext", "a plaintext";
    Ciphertext = "ciphertext", "an engine's ciphertext";
    Encrypted = "encrypted", "a model's encrypted arguments or results";
    Model = "model", "a compiled model";
    Client = "client", "a model's client plan";
    Compilation = "compilation", "a Compilation";
    Tensor = "tensor", "a tensor";
    Message = "message", "a message between ranks";
}
