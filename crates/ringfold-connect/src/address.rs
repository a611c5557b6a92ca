//! The address of a served model.

use std::net::IpAddr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ringfold_ir::{Error, ErrorKind, Result};
use ureq::http::Uri;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const MODELS: &str = "/v2/models";

pub struct Address {
    /// The URL of the model's metadata, under which its other routes lie.
    pub model: String,
    pub is_loopback: bool,
}

impl Address {
    /// Reads `http://HOST:PORT/NAME`, in which a prefix or the protocol's own path may come before the name.
    pub fn parse(url: &str) -> Result<Self> {
        let parse = || {
            let (base, name) = url.trim_end_matches('/').rsplit_once('/')?;
            let base = base.strip_suffix(MODELS).unwrap_or(base);
            let uri: Uri = base.parse().ok().filter(|_| !url.contains(['?', '#']))?;
            let is_http = matches!(uri.scheme_str()?, "http" | "https");
            let authority = uri.authority().filter(|own| is_http && !own.as_str().contains('@'))?;
            // A port that is no number would be taken for the scheme's own.
            (authority.port_u16().is_some() || authority.as_str() == authority.host())
                .then_some(())?;
            let host = authority.host().trim_matches(['[', ']']);
            let name = percent_decode_str(name).decode_utf8().ok()?;
            Some(Self {
                model: format!("{base}{MODELS}/{}", utf8_percent_encode(&name, ESCAPED)),
                is_loopback: host == "localhost"
                    || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            })
        };
        // The address may hold a password, so it is not repeated.
        parse().ok_or_else(|| {
            Error::new(ErrorKind::Input, "a model's address must be like http://HOST:PORT/NAME")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_goes_under_the_protocols_path() {
        for (url, model) in [
            ("http://127.0.0.1:8000/digits", "http://127.0.0.1:8000/v2/models/digits"),
            ("https://example.org/a/my model/", "https://example.org/a/v2/models/my%20model"),
            ("http://[::1]:1/v2/models/my%20model", "http://[::1]:1/v2/models/my%20model"),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!((&*address.model, address.is_loopback), (model, !url.contains("example")));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for url in [
            "",
            "m",
            "http://h:1",
            "http://h/",
            "ftp://h/m",
            "http://a:b@h/m",
            "http://h/m?x",
            "http://h:80000/m",
        ] {
            assert!(Address::parse(url).is_err(), "{url}");
        }
    }
}
