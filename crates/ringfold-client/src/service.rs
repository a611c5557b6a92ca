//! What a client says to `ringfold serve`, and what it believes of the answers. Nothing here does any I/O.
//!
//! The server is a stranger. `docs/reference/service.md` gives the protocol.

use std::sync::Arc;

use ringfold_ckks::Engine;
use ringfold_files::{Hex, Kind, OnDevice, Reader, Stored};
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_plan::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::selection::refusal;
use crate::{ClientPlan, Encrypted};

/// The header that gives the length of the JSON before binary tensors.
pub const JSON_LENGTH: &str = "inference-header-content-length";
/// The name of the input tensor.
pub const REQUEST: &str = "request";
/// The name of the output tensor.
pub const REPLY: &str = "reply";
/// The data type of both.
pub const BYTES: &str = "BYTES";
/// The most that a client makes of keys, unless its caller allows more.
pub const MAX_KEY_BYTES: u64 = 4 << 30;
/// The largest reply, and the most ciphertext that a client makes for one run.
pub const MAX_MESSAGE_BYTES: u64 = 1 << 30;
/// The most elements of a tensor, and so the most parties of one inference.
pub const MAX_ELEMENTS: usize = 256;
/// About how much a client sends or asks for in one inference, if it has many samples.
const PIECE_BYTES: u64 = 16 << 20;
/// More than a file's header takes for each ciphertext, and for all else.
const PART_HEADER_BYTES: u64 = 512;
const HEADER_BYTES: u64 = 16 << 10;

/// What a server says of a model beside its client file: the member `ringfold` of its metadata.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// That of the current client file.
    pub model_id: Hex<16>,
    /// The arguments that the server gives.
    pub bound: Vec<String>,
    /// Their samples, or 1.
    pub bound_samples: usize,
    /// The largest body of an inference.
    pub max_request_bytes: u64,
}

impl Offer {
    /// That of a server which joins the `bound` requests, already checked against `plan`, to every inference.
    pub fn new(plan: &ClientPlan, bound: &[Encrypted], max_request_bytes: u64) -> Self {
        let is_bound = |at: &usize| {
            bound.iter().any(|own| own.given.as_ref().is_none_or(|given| given.contains(at)))
        };
        let names = (0..plan.inputs.len()).filter(is_bound).map(|at| plan.inputs[at].name.clone());
        Self {
            model_id: plan.model_id.into(),
            bound: names.collect(),
            bound_samples: bound.iter().map(Encrypted::calls).max().unwrap_or(1),
            max_request_bytes,
        }
    }

    /// The offer in a model's `metadata`.
    pub fn from_metadata(metadata: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Metadata {
            ringfold: Offer,
        }
        let foreign = |_| refusal("the server's metadata are not those of a Ringfold model".into());
        serde_json::from_slice::<Metadata>(metadata).map(|own| own.ringfold).map_err(foreign)
    }
}

/// What a caller lets a server ask of it.
#[derive(Clone, Debug)]
pub struct Trust {
    /// The arguments that may travel in the clear.
    pub public: Vec<String>,
    /// Whether `public` may also name what is no argument, such as a column, for the caller to check.
    pub names_columns: bool,
    /// The most bytes of keys to make.
    pub max_key_bytes: u64,
    /// Whether to accept parameters that protect nothing.
    pub insecure: bool,
}

impl Default for Trust {
    fn default() -> Self {
        Self {
            public: Vec::new(),
            names_columns: false,
            max_key_bytes: MAX_KEY_BYTES,
            insecure: false,
        }
    }
}

/// A served model whose client file and offer a client has accepted.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The whole model's plan, with which keys are made and results decrypted.
    pub plan: Arc<ClientPlan>,
    /// The plan for the arguments that the client gives.
    pub own: Arc<ClientPlan>,
    /// What the server said.
    pub offer: Offer,
}

impl Terms {
    /// Refuses insecure parameters, clear arguments that `trust` does not name, and keys or ciphertexts of absurd size.
    pub fn accept(client_file: &[u8], offer: Offer, trust: &Trust) -> Result<Self> {
        let plan = match trust.insecure {
            true => ClientPlan::from_json_insecure(client_file)?,
            false => ClientPlan::from_json(client_file)?,
        };
        let is_argument = |name: &String| plan.inputs.iter().any(|input| input.name == *name);
        let public = trust.public.iter().filter(|name| !trust.names_columns || is_argument(name));
        let public = Vec::from_iter(public);
        let plan = Arc::new(plan.with_public(public)?);
        let names = plan.inputs.iter().map(|input| &input.name);
        let given = Vec::from_iter(names.filter(|name| !offer.bound.contains(name)));
        let own = if offer.bound.is_empty() { plan.clone() } else { plan.only(&given)?.into() };
        own.check_public()?;
        let (keys, allowed) = (Bytes(plan.keys.stored_bytes()), Bytes(trust.max_key_bytes));
        if keys > allowed {
            let message =
                format!("the server asks for {keys} of keys, past the limit of {allowed}");
            return Err(Error::new(ErrorKind::Limit, message).note(
                "If you expect so many, raise it: max_key_bytes= in Python, or --max-key-bytes on the command line.",
            ));
        }
        let (run, allowed) = (Bytes(own.request_bytes()), Bytes(MAX_MESSAGE_BYTES));
        if run > allowed {
            let message = format!(
                "the server asks for {run} of ciphertexts a run, past the limit of {allowed}"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(Self { plan, own, offer })
    }

    /// Refuses these in the place of `earlier` ones, if the caller's values or results would mean something else, or
    /// would be less protected. Bounds, categories and keys may change.
    pub fn check_follows(&self, earlier: &Self) -> Result<()> {
        let arguments = |plan: &ClientPlan| {
            let columns = plan.table.iter().flat_map(|table| &table.columns);
            (
                Vec::from_iter(plan.inputs.iter().map(|own| (own.name.clone(), own.shape.clone()))),
                Vec::from_iter(columns.map(|column| column.name.clone())),
            )
        };
        let results = |plan: &ClientPlan| {
            let classes = plan.table.as_ref().and_then(|table| table.classes.clone());
            (Vec::from_iter(plan.output_shapes().map(<[_]>::to_vec)), classes)
        };
        let (new, old) = (&*self.own, &*earlier.own);
        let floods_less = old.flooding.is_some_and(|old| {
            new.flooding.is_none_or(|new| {
                new.asked.statistical_bits < old.asked.statistical_bits
                    || new.asked.decryptions > old.asked.decryptions
            })
        });
        let change = if arguments(new) != arguments(old) {
            "takes other arguments"
        } else if new.public_inputs().any(|own| old.public_inputs().all(|it| it.name != own.name)) {
            "takes more arguments in the clear"
        } else if results(new) != results(old) {
            "gives other results"
        } else if new.convention != old.convention {
            "names or nests its arguments or its results otherwise"
        } else if floods_less {
            "has less noise flooding"
        } else {
            return Ok(());
        };
        Err(refusal(format!("the server has replaced the model by one that {change}"))
            .note("If you expect that, connect again."))
    }

    /// Whether a table's cells become the same numbers under these as under `other`.
    pub fn has_categories_of(&self, other: &Self) -> bool {
        fn texts(terms: &Terms) -> impl Iterator<Item = &Option<Vec<Option<String>>>> {
            terms.own.table.iter().flat_map(|table| &table.columns).map(|column| &column.texts)
        }
        texts(self).eq(texts(other))
    }

    /// How many samples go into one inference. All do if they are matched with the server's own.
    pub fn samples_at_once(&self) -> usize {
        if self.offer.bound_samples != 1 {
            return usize::MAX;
        }
        let room = self.offer.max_request_bytes.min(PIECE_BYTES).saturating_sub(HEADER_BYTES);
        let request = self.own.request_bytes() + PART_HEADER_BYTES * self.own.depths.len() as u64;
        let runs = (room / request.max(1)).min(PIECE_BYTES / self.plan.reply_bytes().max(1));
        runs.max(1) as usize * self.plan.batch_size()
    }

    /// The results in the `body` of the answer to an inference of `samples`, whose JSON has `json_length` bytes.
    pub fn reply(&self, body: &[u8], json_length: usize, samples: usize) -> Result<Encrypted> {
        let files = body.get(json_length..).and_then(split_elements);
        let Some([file]) = files.as_deref() else {
            return Err(refusal("the server's answer does not hold one binary reply".into()));
        };
        let reply = Encrypted::read_for(file, &self.plan)?;
        reply.expect(&self.plan, true)?;
        let is_spread = samples == 1 && !self.offer.bound.is_empty() && reply.calls > 0;
        if reply.calls == samples || is_spread {
            return Ok(reply);
        }
        Err(refusal(format!("the server has answered {samples} samples with {}", reply.calls)))
    }
}

impl Encrypted {
    /// As [`Stored::from_bytes`], but a file of other parameters than `plan`'s is refused before any work is done for them.
    #[doc(hidden)]
    pub fn read_for(bytes: &[u8], plan: &ClientPlan) -> Result<Self> {
        let engine = Engine::shared(plan.parameters());
        Reader::from_bytes(bytes)?.whole(Kind::Encrypted, |own| Self::read_on(own, Some(&engine)))
    }
}

/// The body of an inference of `requests`, and the length of its JSON.
pub fn inference_body(requests: &[&Encrypted]) -> Result<(Vec<u8>, usize)> {
    let files = requests.iter().map(|own| own.to_bytes()).collect::<Result<Vec<_>>>()?;
    let head = json!({
        "inputs": [binary_tensor(REQUEST, &files)],
        "parameters": {"binary_data_output": true},
    });
    with_elements(&head, &files)
}

/// The JSON of the tensor `name`, whose `elements` follow in binary form.
pub fn binary_tensor(name: &str, elements: &[Vec<u8>]) -> serde_json::Value {
    let size: usize = elements.iter().map(|element| size_of::<u32>() + element.len()).sum();
    json!({
        "name": name,
        "datatype": BYTES,
        "shape": [elements.len()],
        "parameters": {"binary_data_size": size},
    })
}

/// `head` and then the `elements`, each after its length; and the length of `head`.
pub fn with_elements(head: &serde_json::Value, elements: &[Vec<u8>]) -> Result<(Vec<u8>, usize)> {
    let mut body = head.to_string().into_bytes();
    let json_length = body.len();
    for element in elements {
        let too_long = |_| Error::new(ErrorKind::Limit, "a file of ciphertexts passes 4 GiB");
        body.extend(u32::try_from(element.len()).map_err(too_long)?.to_le_bytes());
        body.extend_from_slice(element);
    }
    Ok((body, json_length))
}

/// The elements of a binary tensor of [`BYTES`], if they fill it exactly and are at most [`MAX_ELEMENTS`].
pub fn split_elements(mut tensor: &[u8]) -> Option<Vec<&[u8]>> {
    let mut elements = Vec::new();
    while let Some((length, rest)) = tensor.split_first_chunk()
        && elements.len() < MAX_ELEMENTS
    {
        let element;
        (element, tensor) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        elements.push(element);
    }
    tensor.is_empty().then_some(elements)
}
