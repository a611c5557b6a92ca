//! Programs that are not all at the tensor level: a user's own schedule, handlers, and further lowering.

use ndarray::Array1;
use ringfold::ir::Datum;
use ringfold::runtime::{CkksDatum, ckks_error};
use ringfold::{Engine, Options, Tensor, Workspace, compile, default_pipeline, ir};
use ringfold_compile::passes::lower_ckks_to_rns;

use crate::command::distance;

const X: [f64; 5] = [1.0, -0.5, 0.25, 0.75, -1.0];
const G: [f64; 5] = [0.5, 0.25, -1.0, 2.0, 0.0];

/// Compiles `body`, a function of the secret `%x` and the public `%g`, and checks it through a client and a server.
#[track_caller]
fn check(body: &str, options: Options, expected: impl Fn(f64, f64) -> f64) {
    let text = format!(
        "!c = !fhelium_ckks.ciphertext<{{}}>\n!m = !fhelium.message<{{}}>\n!p = !fhelium_ckks.plaintext<{{}}>
         !k = !fhelium_ckks.evaluation_key<{{}}>
         func.func @main(%x: !c, %g: !m) -> !c {{\n{body}\nfunc.return %y : !c\n}}"
    );
    let call: Vec<Tensor> =
        [X, G].map(|values| Array1::from_iter(values).into_dyn().into_shared()).to_vec();
    let model = compile(
        ir::parse(&text).unwrap(),
        std::slice::from_ref(&call),
        &options.with_tolerance(1e-4),
    )
    .unwrap();
    let client = model.client().unwrap();
    let server = model.server(client.evaluation_keys().unwrap()).unwrap();
    let expected: Vec<_> = X.iter().zip(G).map(|(&x, g)| expected(x, g)).collect();
    for y in [
        client.decrypt(&server.run(&client.encrypt(&call).unwrap()).unwrap()),
        model.simulate(&call),
    ] {
        assert!(distance(y.unwrap()[0].as_slice().unwrap(), &expected) <= 1e-4);
    }
}

const SQUARE_PLUS_X: &str = r#"
    %k = "fhelium.material.ref"() {symbol = "relinearization-key"} : () -> !k
    %a = "fhelium_ckks.multiply"(%x, %x) : (!c, !c) -> !c
    %b = "fhelium_ckks.relinearize"(%a, %k) : (!c, !k) -> !c
    %c = "fhelium_ckks.rescale"(%b) : (!c) -> !c
    %d = "fhelium_ckks.mod_switch"(%x) {target_depth = 1} : (!c) -> !c
    %y = "fhelium_ckks.add"(%c, %d) : (!c, !c) -> !c"#;

#[test]
fn a_switched_term_joins_a_rescaled_one() {
    check(SQUARE_PLUS_X, Options::default(), |x, _| x * x + x);
}

#[test]
fn a_model_runs_at_the_level_of_residues() {
    let pipeline = default_pipeline().then(lower_ckks_to_rns());
    check(SQUARE_PLUS_X, Options::default().with_pipeline(pipeline), |x, _| x * x + x);
}

#[test]
fn public_vectors_of_any_length_meet_slot_level_operations() {
    check(
        r#"%y = "fhelium_logical.add.encrypted_public"(%x, %g) : (!c, !m) -> !c"#,
        Options::default(),
        |x, g| x + g,
    );
    let encoded = r#"%p = "fhelium_ckks.encode"(%g) {depth = 0, scale = 1099511627776.0} : (!m) -> !p
                     %y = "fhelium_ckks.add_plaintext"(%x, %p) : (!c, !p) -> !c"#;
    check(encoded, Options::default(), |x, g| x + g);
}

#[test]
fn a_handler_has_levels_a_key_and_room_for_its_result() {
    let mut workspace = Workspace::new();
    workspace.set_handler("acme.boost", |_, operands, workspace| {
        let (Ok(x), Some(engine), Some(keys)) =
            (operands[0].ciphertext(), workspace.engine(), workspace.evaluation_keys())
        else {
            return Ok(vec![operands[0].tensor()?.mapv(|x| 300.0 * x * x).into()]);
        };
        let boosted = engine
            .automatic(keys)
            .multiply(&x, &x)
            .and_then(|square| engine.multiply_integer(&square, 300));
        Ok(vec![Datum::from_ciphertext(boosted.map_err(ckks_error)?)])
    });
    let body = r#"%b = "acme.boost"(%x) : (!c) -> !c
                  %y = "fhelium_semantic.add"(%b, %x) : (!c, !c) -> !c"#;
    check(body, Options::default().with_workspace(workspace), |x, _| 300.0 * x * x + x);
}

#[test]
fn no_inner_value_reaches_the_client_through_the_padding_of_a_handler() {
    let text = r#"!c = !fhelium.encrypted<{}>
        func.func @main(%x: !c) -> !c {
          %s = "ringfold_tensor.slice"(%x) {axis = 0, start = 0, stop = 3} : (!c) -> !c
          %y = "acme.keep"(%s) : (!c) -> !c
          func.return %y : !c
        }"#;
    let mut workspace = Workspace::new();
    workspace.set_handler("acme.keep", |_, operands, _| Ok(operands.to_vec()));
    let call = vec![Array1::from_iter(&X[..4]).mapv(|x| *x).into_dyn().into_shared()];
    let options = Options::default().with_workspace(workspace);
    let model = compile(ir::parse(text).unwrap(), std::slice::from_ref(&call), &options).unwrap();
    let client = model.client().unwrap();
    let server = model.server(client.evaluation_keys().unwrap()).unwrap();
    let reply = server.run(&client.encrypt(&call).unwrap()).unwrap();
    let result = reply.ciphertexts().next().unwrap();
    let slots = Engine::new(reply.parameters()).decrypt_values(result, client.secret_key());
    assert!(distance(&slots.unwrap()[..4], &[X[0], X[1], X[2], 0.0]) < 1e-3);
}
