//! The steps of a split deployment: `compile` on the server's side, before `eval`, and `keygen`, `encrypt` and `decrypt` on the
//! client's. Only the last three can be given a secret key.

use std::path::{Path, PathBuf};

use clap::Args;
use ringfold_ckks::{Engine, PublicKey};
use ringfold_client::EncryptedFile;
use ringfold_data::{Labels, Outputs, printable_json};
use ringfold_files::OnDevice;
use ringfold_ir::{Counted, Error, ErrorKind, Location, Result};
use ringfold_plan::Bytes;
use serde_json::json;

use super::calls::{Calls, Inputs};
use super::outputs::OutputFlags;
use super::source::{CompileFlags, ModelFlags};
use super::{print, say};
use crate::files::{Stored, save_secret_key};
use crate::{Client, ClientPlan, Encryptor, Input};

#[derive(Args)]
pub(super) struct Compile {
    #[command(flatten)]
    model: ModelFlags,
    /// The compiled model to write. NAME.rf gets NAME.client.json beside it, which holds no weights
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compile: CompileFlags,
}

#[derive(Args)]
struct PlanFlags {
    /// The model's .client.json file
    #[arg(value_name = "CLIENT_FILE")]
    path: PathBuf,
    /// Accept parameters that protect nothing
    #[arg(long)]
    insecure: bool,
}

impl PlanFlags {
    fn load(&self) -> Result<ClientPlan> {
        if self.insecure {
            ClientPlan::load_insecure(&self.path)
        } else {
            ClientPlan::load(&self.path)
        }
    }
}

#[derive(Args)]
pub(super) struct Keygen {
    #[command(flatten)]
    plan: PlanFlags,
    /// The secret key to write. It stays with you
    #[arg(long, value_name = "FILE")]
    secret_key: PathBuf,
    /// The keys to write for the server
    #[arg(long, value_name = "FILE")]
    evaluation_keys: PathBuf,
    /// Also write a key with which others can encrypt for you
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
    /// Replace a secret key that exists. What was encrypted for it can then never be decrypted
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("key").required(true))]
pub(super) struct Encrypt {
    #[command(flatten)]
    plan: PlanFlags,
    /// Your secret key
    #[arg(long, value_name = "FILE", group = "key")]
    secret_key: Option<PathBuf>,
    /// The public key of whoever is to decrypt the results
    #[arg(long, value_name = "FILE", group = "key")]
    public_key: Option<PathBuf>,
    /// The input: .csv (a sample a row), .npy, or .json (the arguments of one call, by name)
    #[arg(long, value_name = "DATA")]
    input: PathBuf,
    /// Encrypt only this argument, which is all that the input holds. Repeat it for several. Others give the rest
    #[arg(long, value_name = "NAME")]
    argument: Vec<String>,
    /// Let this argument or column travel in the clear, if the model takes it so. No other does
    #[arg(long, value_name = "NAME")]
    public: Vec<String>,
    /// The encrypted arguments to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

#[derive(Args)]
pub(super) struct Decrypt {
    #[command(flatten)]
    plan: PlanFlags,
    /// Your secret key
    #[arg(long, value_name = "FILE")]
    secret_key: PathBuf,
    /// What `eval` wrote
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn wrote(path: &Path, what: impl std::fmt::Display) {
    let size = Bytes(path.metadata().map_or(0, |file| file.len()));
    say(format_args!("Wrote {} ({size}): {what}", path.display()));
}

pub(super) fn compile(arguments: &Compile) -> Result<()> {
    let Compile { model: flags, output, compile, .. } = arguments;
    let client_file = ClientPlan::path_beside(output);
    let model = match flags.compiled(Some(compile))? {
        Some(model) => model,
        None => {
            let source = flags.load(compile, None)?;
            let examples = compile.example_file(&source)?;
            say(format_args!("Compiling {}", flags.path.display()));
            compile.compile(source, &examples, 1)?
        }
    };
    if let Some(kept) = model.save_keeping(output)? {
        say(format_args!("Kept {}: the earlier plan, for results on their way", kept.display()));
    }
    if output.is_file() {
        wrote(output, "the model, for the server");
        wrote(&client_file, "its plan, for clients");
    }
    if arguments.json { print(json!({"report": model.report()})) } else { print(model.report()) }
}

pub(super) fn keygen(arguments: &Keygen) -> Result<()> {
    forbid_core_dumps();
    let Keygen { plan, secret_key, evaluation_keys, public_key, force } = arguments;
    let plan = plan.load()?;
    if secret_key.is_file() && !force {
        return Err(Error::new(ErrorKind::Io, "the file exists, and was left as it is")
            .at(&Location::of_path(secret_key))
            .note(
                "Give another name, or pass --force to overwrite it and lose what it decrypts.",
            ));
    }
    let size = Bytes(plan.keys().stored_bytes());
    say(format_args!("Making {size} of keys for {}", plan.parameters()));
    let client = Client::new(plan)?;
    let save_secret = || save_secret_key(client.secret_key(), secret_key, *force);
    let save_others = || {
        public_key.iter().try_for_each(|path| client.public_key()?.save(path))?;
        client.save_evaluation_keys(evaluation_keys)
    };
    if *force {
        // The old secret goes last, so a failure never costs it.
        save_others().and_then(|()| save_secret())?;
    } else {
        // The name is claimed first, so of two runs at once only one writes anything.
        save_secret()?;
        save_others().inspect_err(|_| {
            if secret_key.is_file() {
                std::fs::remove_file(secret_key).ok();
            }
        })?;
    }
    wrote(
        secret_key,
        format_args!("secret key {}, which stays with you", client.secret_key().id()),
    );
    wrote(evaluation_keys, "for the server");
    public_key.iter().for_each(|path| wrote(path, "for others who encrypt for you"));
    Ok(())
}

pub(super) fn encrypt(arguments: &Encrypt) -> Result<()> {
    forbid_core_dumps();
    let Encrypt { plan, secret_key, public_key, input, argument: only, public, output } = arguments;
    let whole = plan.load()?;
    let input = match only[..] {
        [] => Calls::read(input, &Inputs::of_plan(&whole))?,
        _ => Calls::read_part(input, &whole, &whole.only(only)?)?,
    };
    let is_argument = |name: &String| whole.inputs().iter().any(|input| input.name == *name);
    let arguments = public.iter().filter(|name| is_argument(name) || !input.header.contains(name));
    let whole = whole.clone().with_public(arguments)?;
    let plan = if only.is_empty() { whole } else { whole.only(only)? };
    plan.check_public()?;
    input.check(&plan)?;
    announce_public(&plan, &input.header, public)?;
    let (calls, form) = (&input.calls, (input.has_rows, false));
    match (secret_key, public_key) {
        (Some(path), _) => {
            Client::with_secret_key_file(plan, path)?.sender().write(
                calls,
                output,
                form,
                &|| Ok(()),
            )?;
        }
        (None, Some(path)) => {
            let key = PublicKey::load_on(path, &Engine::shared(plan.parameters()))?;
            Encryptor::new(plan, key)?.sender().write(calls, output, form, &|| Ok(()))?;
        }
        (None, None) => return Err(Error::new(ErrorKind::Input, "give a secret or a public key")),
    }
    wrote(output, samples(input.calls.len()));
    Ok(())
}

/// Says which arguments travel in the clear, and which of the input's `columns` they hold.
///
/// The client file says where each column goes, so each of those must be `named` too, or have its argument's name and a number.
pub(super) fn announce_public(
    plan: &ClientPlan,
    mut columns: &[String],
    named: &[String],
) -> Result<()> {
    let public = Vec::from_iter(plan.public_inputs().map(|input| &input.name));
    for Input { name, shape, .. } in plan.inputs() {
        let held = columns.split_off(..shape.iter().product::<usize>()).unwrap_or_default();
        if !public.contains(&name) {
            continue;
        }
        let is_named = |column: &String| {
            let stem = column.trim_end_matches(|it: char| !it.is_alphabetic());
            let is_element = held.len() > 1 && stem.eq_ignore_ascii_case(name);
            is_element || named.iter().any(|named| named.eq_ignore_ascii_case(column))
        };
        if let Some(column) = held.iter().find(|column| !is_named(column)) {
            let message = format!(
                "the client file would have the column {column:?} sent in the clear, as the argument {name:?}"
            );
            return Err(Error::new(ErrorKind::Input, message)
                .note(format!("If the server may see it, add --public {column:?}.")));
        }
        let held =
            if held.is_empty() { String::new() } else { format!(", with the columns {held:?},") };
        say(format_args!("note: the argument {name:?}{held} is not encrypted: the server sees it"));
    }
    Ok(())
}

/// For a command that holds a secret key. The library marks its own pages, and this covers stacks, registers and data.
pub(super) fn forbid_core_dumps() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};
        // Lowering a limit needs no privilege.
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();
    }
    // Linux ignores that limit where dumps are piped to a program.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).ok();
}

pub(super) fn decrypt(arguments: &Decrypt) -> Result<()> {
    forbid_core_dumps();
    let Decrypt { plan, secret_key, input, output, json } = arguments;
    let plan = plan.load()?;
    let classes = plan.table().and_then(|table| table.classes.clone());
    output.check(classes.as_ref())?;
    let encrypted = EncryptedFile::open(input, &plan)?;
    let client = Client::with_secret_key_file(plan, secret_key)?;
    let (plan, place) = (client.plan(), Location::of_path(input));
    let (results, refusals) =
        client.decrypt_sound(&encrypted, &|| Ok(())).map_err(|fault| fault.at(&place))?;
    if let Some(left) = client.decryptions_left() {
        say(format_args!("note: the results are flooded; decryptions left for this key: {left}"));
    }
    let outputs = Outputs {
        results: &results,
        refused: &refusals.samples(),
        has_rows: encrypted.presentation().has_rows || results.len() > 1,
        has_batch_axis: plan.inputs().iter().all(|own| matches!(own.shape[..], [1, _, ..])),
        labels: classes.as_ref().map(|own| Labels::new(own, &results, plan.tolerance())),
    };
    output.write(&outputs)?;
    if *json {
        print(printable_json(&outputs.to_json()))?;
    } else if !output.is_given() && !outputs.are_all_refused() {
        print(output.text(&outputs, plan.tolerance()).trim_end_matches('\n'))?;
    }
    output.report(&outputs, refusals, &[]).map_err(|fault| fault.at(&place))
}

pub(super) fn samples(count: usize) -> Counted {
    Counted(count, "sample")
}
