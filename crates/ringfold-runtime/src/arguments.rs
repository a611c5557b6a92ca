//! Bringing a run's arguments to the form that the entry function's types record.

use ringfold_ckks::{Ciphertext, Engine, Identity, PublicKey};
use ringfold_dialects::tensor::element_count;
use ringfold_dialects::{ProgramMetadata, State, is_secret, tensor_shape};
use ringfold_ir::standard::func;
use ringfold_ir::{Datum, Error, ErrorKind, Location, Program, Result, Type};

use crate::encrypted::domain;
use crate::fault::Outcome;
use crate::readiness::public_key_fault;
use crate::values::{DeclaredShape, encrypted};
use crate::{CkksDatum, ReadinessReport, Workspace, pack};

struct Parameter {
    name: String,
    ty: Type,
    state: State,
    location: Location,
}

/// The signature of an entry function, with what online encryption needs.
pub(crate) struct Arguments {
    entry: String,
    parameters: Vec<Parameter>,
    results: Vec<Type>,
    engine: Option<Engine>,
    public_key: Option<PublicKey>,
    /// The secret key of the evaluation keys, unless the program changes secrets.
    owner: Option<Identity>,
}

impl Arguments {
    pub fn new(program: &Program, workspace: &Workspace, entry: &str) -> Result<Self> {
        let function = program.function(entry)?;
        let values = program.function_arguments(entry)?;
        let parameters = values.iter().zip(program.input_names(entry)?).map(|(&value, name)| {
            let (ty, location) =
                (program.type_of(value).clone(), program.value_location(value).clone());
            Parameter { name, state: State::of(&ty), ty, location }
        });
        let keys =
            workspace.evaluation_keys().filter(|_| !crate::readiness::changes_secret(program));
        Ok(Self {
            entry: entry.into(),
            parameters: parameters.collect(),
            results: func::signature(function)?.1.to_vec(),
            engine: workspace.engine().cloned(),
            public_key: workspace.public_key().cloned(),
            owner: keys.and_then(|keys| keys.secret_id()),
        })
    }

    pub fn result_types(&self) -> &[Type] {
        &self.results
    }

    pub fn admit(&self, arguments: Vec<Datum>) -> Result<Vec<Datum>> {
        let (expected, given) = (self.parameters.len(), arguments.len());
        if expected != given {
            let message = format!("@{} takes {expected} arguments, not {given}", self.entry);
            return Err(Error::new(ErrorKind::Input, message));
        }
        let admit = |(parameter, argument): (&Parameter, Datum)| {
            self.admit_one(parameter, argument).map_err(|fault| {
                let note = format!("in the argument {:?} of @{}", parameter.name, self.entry);
                Error::from(fault).at(&parameter.location).note(note)
            })
        };
        self.parameters.iter().zip(arguments).map(admit).collect()
    }

    fn admit_one(&self, parameter: &Parameter, argument: Datum) -> Outcome<Datum> {
        let Some(engine) = self.engine.as_ref().filter(|_| is_secret(&parameter.ty)) else {
            if argument.is_secret() && ringfold_dialects::Role::of(&parameter.ty).is_some() {
                return Err(argument.mismatch("a public value").into());
            }
            return Ok(argument);
        };
        if let Some(items) = argument.batch() {
            let items = items.iter().map(|item| self.admit_one(parameter, item.clone()));
            return Ok(Datum::from_batch(items.collect::<Outcome<_>>()?));
        }
        let declared = DeclaredShape::of(&parameter.ty);
        let (ciphertext, shape) = match argument {
            Datum::Object(_) => (argument.ciphertext()?, declared.settle(argument.shape())),
            _ => {
                let tensor = argument.tensor()?;
                (self.encrypt(engine, parameter, &tensor)?, declared.settle(Some(tensor.shape())))
            }
        };
        let depth = ciphertext.depth().max(parameter.state.depth.unwrap_or(0));
        let ciphertext = engine.mod_switch(&ciphertext, depth)?;
        Ok(encrypted(
            crate::encrypted::in_domain(engine, ciphertext, parameter.state.domain.map(domain))?,
            shape,
        ))
    }

    fn encrypt(
        &self,
        engine: &Engine,
        parameter: &Parameter,
        tensor: &ringfold_ir::Tensor,
    ) -> Outcome<Ciphertext> {
        let parameters = engine.parameters();
        let fault = public_key_fault(self.public_key.as_ref(), parameters, self.owner);
        let Some(key) = self.public_key.as_ref().filter(|_| fault.is_none()) else {
            return Err(ReadinessReport::new(&self.entry, fault).into_error().into());
        };
        if let Some(shape) = tensor_shape(&parameter.ty)
            && element_count(&shape)? != tensor.len()
        {
            let message =
                format!("expected a tensor of shape {shape:?}, found {:?}", tensor.shape());
            return Err(Error::new(ErrorKind::Input, message).into());
        }
        let depth = parameter.state.depth.unwrap_or(0);
        parameters.check_depth(depth)?;
        let scale = parameter.state.scale.unwrap_or(parameters.scale(depth));
        Ok(engine
            .encrypt_public_untracked(&engine.host().encode(&pack(tensor), depth, scale)?, key)?)
    }
}
