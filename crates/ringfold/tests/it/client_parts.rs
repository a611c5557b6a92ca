//! The prologue and the epilogue: what a client is sent, and what it does with a stranger's.

use ringfold::ckks::Engine;
use ringfold::serde_json::{Value, json};
use ringfold::trace::{Input, Traced, trace};
use ringfold::{Client, ClientPlan, ErrorKind, Model, Options, Result, Tensor, compile, ndarray};

use crate::forgery::edited_plan;
use crate::random::Random;

fn model(function: impl Fn(Traced) -> Traced) -> Model {
    let source = trace([("x", Input::encrypted([2]))], |[x]| function(x)).unwrap();
    let mut random = Random::new(0);
    let examples = Vec::from_iter((0..32).map(|_| call([random.number(), random.number()])));
    compile(source, &examples, &Options::default()).unwrap()
}

fn call(x: [f64; 2]) -> Vec<Tensor> {
    vec![ndarray::arr1(&x).into_dyn().into_shared()]
}

#[test]
fn the_server_sends_scores_without_their_mean() {
    let weight = ndarray::array![[3.0, 4.0], [2.5, 5.0]];
    // The mean comes off the weights, or else off the scores.
    for is_squared in [false, true] {
        let last = |h: Traced| if is_squared { h * h / 40.0 } else { h };
        let model = model(|x| last(x.matmul(&weight)).softmax(0));
        let client = model.client().unwrap();
        let server = model.server(client.evaluation_keys().unwrap()).unwrap();
        let reply = server.run(&client.encrypt(&call([0.8, 0.4])).unwrap()).unwrap();
        let (engine, sent) = (Engine::new(reply.parameters()), reply.ciphertexts().next().unwrap());
        let slots = engine.decrypt_values(sent, client.secret_key()).unwrap();
        let scores = [3.4, 5.2].map(|h| if is_squared { h * h / 40.0 } else { h });
        let half = (scores[1] - scores[0]) / 2.0_f64;
        assert!(slots.iter().all(|it| (it.abs() - half).abs() < 0.01), "{:?}", &slots[..4]);
    }
}

/// A model, and the plan that its client file gives with `body` for its epilogue, from `%x` to `%y`.
fn with_epilogue(body: &str) -> (Model, Result<ClientPlan>) {
    let model = model(|x| x.matmul(&ndarray::array![[3.0, 4.0], [2.5, 5.0]]).sigmoid());
    let text = format!(
        "!t = !fhelium_semantic.public<{{shape = [2]}}>\n\
         func.func @epilogue(%x: !t) -> !t {{\n{body}\nreturn %y : !t\n}}"
    );
    let change = |plan: &mut Value| plan["epilogue"]["program"] = json!(text);
    let file = edited_plan(model.client_plan().to_json().unwrap().as_bytes(), change);
    (model, ClientPlan::from_json(file))
}

#[test]
fn a_strangers_epilogue_is_run_as_it_is_written() {
    let (model, plan) = with_epilogue(r#"%y = "ringfold_tensor.tanh"(%x) : (!t) -> !t"#);
    let client = Client::new(plan.unwrap()).unwrap();
    let server = model.server(client.evaluation_keys().unwrap()).unwrap();
    let reply = server.run(&client.encrypt(&call([0.1, 0.0])).unwrap()).unwrap();
    assert!((client.decrypt(&reply).unwrap()[0][0] - 0.3_f64.tanh()).abs() < 0.01);
}

#[test]
fn an_epilogue_that_could_do_harm_is_refused_when_the_file_is_read() {
    let wide = |shape: &str| {
        format!(
            r#"%w = "ringfold_tensor.broadcast"(%x) {{shape = array<i64: {shape}>}} : (!t) -> !t"#
        )
    };
    let chain = String::from_iter(
        (0..5000).map(|it| format!("%v{it} = \"ringfold_tensor.tanh\"(%x) : (!t) -> !t\n")),
    );
    let last = r#"%y = "ringfold_tensor.tanh"(%x) : (!t) -> !t"#;
    let turned = r#"%u = "ringfold_tensor.reshape"(%w) {shape = array<i64: 4096, 4096>} : (!t) -> !t
        %p = "ringfold_tensor.matmul"(%u, %u) : (!t, !t) -> !t"#;
    let cases = [
        (r#"%y = "python.call"(%x) : (!t) -> !t"#.into(), "no operation that a client runs"),
        ("%y = func.call @epilogue(%x) : (!t) -> !t".into(), "no operation that a client runs"),
        (r#"%y = "fhelium.material.ref"() {symbol = "key"} : () -> !t"#.into(), "lacks the weight"),
        (format!("{}\n{last}", wide("100000000, 2")), "passes the limit"),
        (format!("{}\n{turned}\n{last}", wide("8388608, 2")), "passes the limit"),
        (format!("{}\n{last}", wide("0, 60000000, 2")), "an empty tensor"),
        (format!("{chain}{last}"), "4096 operations"),
        (format!("// {}\n{last}", "x".repeat(1 << 20)), "bytes of text"),
    ];
    for (body, cause) in cases {
        let fault = with_epilogue(&body).1.unwrap_err();
        assert!(fault.to_string().contains(cause), "{fault}");
    }
}

#[test]
fn a_result_of_an_epilogue_that_is_no_number_is_refused() {
    let (model, plan) = with_epilogue(r#"%y = "ringfold_tensor.log"(%x) : (!t) -> !t"#);
    let client = Client::new(plan.unwrap()).unwrap();
    let server = model.server(client.evaluation_keys().unwrap()).unwrap();
    let reply = server.run(&client.encrypt(&call([-0.5, 0.0])).unwrap()).unwrap();
    assert_eq!(client.decrypt(&reply).unwrap_err().kind(), ErrorKind::Range);
}

#[test]
fn no_file_makes_a_client_send_the_prologues_results_in_the_clear() {
    let table = ndarray::array![0.3, -1.7, 2.5];
    let source =
        trace([("x", Input::encrypted([2]))], |[x]| Traced::constant("table", &table).take(x, 0))
            .unwrap();
    let model = compile(source, &[call([0.0, 2.0])], &Options::default()).unwrap();
    assert_eq!(model.client_plan().prologue().unwrap().operations()[0], "one_hot");
    let text = model.client_plan().to_json().unwrap();
    let in_the_clear = |plan: &mut Value| {
        let feeds = plan["feeds"].as_array_mut().unwrap();
        feeds.iter_mut().for_each(|feed| feed["tile"] = Value::Null);
    };
    let fault = ClientPlan::from_json(edited_plan(text.as_bytes(), in_the_clear)).unwrap_err();
    assert!(fault.to_string().contains("malformed"), "{fault}");
}
