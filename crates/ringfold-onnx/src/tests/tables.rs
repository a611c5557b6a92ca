//! Models of tables: what their columns take, and damaged attributes. Python's tests compare results with ONNX Runtime.

use ringfold_dialects::ProgramMetadata;
use ringfold_dialects::table::{LabelRule, Table, UNKNOWN};

use super::*;

impl NodeProto {
    fn ints(self, name: &str, ints: &[i64]) -> Self {
        self.with(name, AttributeType::Ints, Attribute { ints: ints.into(), ..Default::default() })
    }

    fn texts(self, name: &str, texts: &[&str]) -> Self {
        let strings = texts.iter().map(|&text| text.into()).collect();
        self.with(name, AttributeType::Strings, Attribute { strings, ..Default::default() })
    }

    fn without(mut self, name: &str) -> Self {
        self.attribute.retain(|own| own.name != name);
        self
    }
}

fn table(compilation: &Compilation) -> Table {
    compilation.program.table().unwrap().unwrap()
}

/// A model whose input is text.
fn of_text(axes: &str, nodes: Vec<NodeProto>, initializer: Vec<TensorProto>) -> Vec<u8> {
    let mut model = ModelProto::decode(&model(axes, nodes, initializer)[..]).unwrap();
    let input = &mut model.graph.as_mut().unwrap().input[0];
    input.r#type.as_mut().unwrap().tensor_type.as_mut().unwrap().elem_type = 8;
    model.encode_to_vec()
}

/// `x[0] < 1` gives the first class, and else `x[1] <= 2` the second.
fn tree(input: &str) -> NodeProto {
    node("ai.onnx.ml:TreeEnsembleClassifier", input, "y_label y")
        .texts("classlabels_strings", &["c", "a", "b"])
        .texts("nodes_modes", &["BRANCH_LT", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"])
        .ints("nodes_treeids", &[0; 5])
        .ints("nodes_nodeids", &[0, 1, 2, 3, 4])
        .ints("nodes_featureids", &[0, 0, 1, 0, 0])
        .floats("nodes_values", &[1.0, 0.0, 2.0, 0.0, 0.0])
        .ints("nodes_truenodeids", &[1, 0, 3, 0, 0])
        .ints("nodes_falsenodeids", &[2, 0, 4, 0, 0])
        .ints("class_treeids", &[0; 3])
        .ints("class_nodeids", &[1, 3, 4])
        .ints("class_ids", &[0, 1, 2])
        .floats("class_weights", &[1.0; 3])
}

#[test]
fn a_tree_takes_missing_values_and_rounds_its_input() {
    let compilation = read(&model("N 2", vec![tree("x")], vec![])).unwrap();
    let Table { columns, classes, .. } = table(&compilation);
    assert!(columns.len() == 2 && columns.iter().all(|column| column.takes_missing));
    let classes = classes.unwrap();
    assert_eq!((classes.rule, classes.names[0].as_str()), (LabelRule::Largest, Some("c")));
    let class = |x: [f64; 2]| run(compilation.clone(), &[1, 2], &x).iter().position(|&p| p == 1.0);
    let rows = [[0.9999999, 9.0], [0.99999999, 2.00000001], [f64::NAN, f64::NAN]];
    assert_eq!(rows.map(class), [Some(0), Some(1), Some(2)]);
}

#[test]
fn only_what_leads_to_a_threshold_is_rounded() {
    let scaler =
        || node("ai.onnx.ml:Scaler", "x", "z").floats("offset", &[1.0]).floats("scale", &[3.0]);
    let trees = read(&model("N 2", vec![scaler(), tree("z")], vec![])).unwrap();
    let round = "round_single";
    assert_eq!(operations(&trees), [round, "subtract", round, "multiply", round, "tree_ensemble"]);
    let line = node("ai.onnx.ml:LinearRegressor", "z", "y").floats("coefficients", &[1.0, 2.0]);
    let line = read(&model("N 2", vec![scaler(), line], vec![])).unwrap();
    assert_eq!(operations(&line), ["subtract", "multiply", "linear"]);
    assert!(table(&line).columns.iter().all(|column| !column.takes_missing));
    assert_eq!(read(&flattening("N 2 2")).unwrap().program.table().unwrap(), None);
}

#[test]
fn damaged_trees_are_refused() {
    let changed = |name, ints: &[i64]| tree("x").without(name).ints(name, ints);
    for (node, cause) in [
        (changed("nodes_falsenodeids", &[2, 0, 0, 0, 0]), "the branches of tree 0 form a cycle"),
        (changed("nodes_truenodeids", &[1, 0, 9, 0, 0]), "tree 0 has no node 9"),
        (changed("nodes_nodeids", &[0, 1, 2, 3, 3]), "tree 0 has two nodes 3"),
        (changed("nodes_featureids", &[0, 0, 2, 0, 0]), "tests feature 2, but there are 2"),
        (changed("nodes_treeids", &[0]), "nodes_treeids has 1 entries, where 5 are needed"),
        (changed("class_ids", &[0, 1, -1]), "there is no -1 among its 3 targets"),
        (tree("x").floats("base_values", &[1.0]), "base_values has 1 entries"),
        (tree("x").without("classlabels_strings"), "classlabels_strings is missing"),
    ] {
        let found = refusal(&model("N 2", vec![node], vec![]));
        assert!(found.contains(cause), "{found}");
    }
}

#[test]
fn shared_branches_cannot_ask_for_much_work() {
    // Both children of each branch are the next one.
    let chain = |depth: usize| {
        let (ids, next) = (Vec::from_iter(0..=depth as i64), Vec::from_iter(1..=depth as i64 + 1));
        let node = node("ai.onnx.ml:TreeEnsembleRegressor", "x", "y")
            .int("n_targets", 1)
            .texts("nodes_modes", &[vec!["BRANCH_LEQ"; depth], vec!["LEAF"]].concat())
            .ints("nodes_treeids", &vec![0; depth + 1])
            .ints("nodes_featureids", &vec![0; depth + 1])
            .floats("nodes_values", &vec![0.0; depth + 1])
            .ints("nodes_nodeids", &ids)
            .ints("nodes_truenodeids", &next)
            .ints("nodes_falsenodeids", &next)
            .ints("target_treeids", &[0])
            .ints("target_nodeids", &[depth as i64])
            .ints("target_ids", &[0])
            .floats("target_weights", &[3.0]);
        read(&model("N 1", vec![node], vec![]))
    };
    assert_eq!(run(chain(3).unwrap(), &[1, 1], &[1.0]).sum(), 3.0);
    assert_eq!(chain(60).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn damaged_machines_and_encoders_are_refused() {
    let machine = |sizes: &[i64]| {
        node("ai.onnx.ml:SVMClassifier", "x", "y_label y")
            .ints("classlabels_ints", &[0, 1])
            .ints("vectors_per_class", sizes)
            .floats("coefficients", &[1.0, -1.0])
            .floats("support_vectors", &[1.0, 2.0, 3.0, 4.0])
            .floats("rho", &[0.0])
    };
    let encoder = || node("ai.onnx.ml:LabelEncoder", "x", "y").ints("values_int64s", &[1]);
    for (node, cause) in [
        (machine(&[i64::MAX, i64::MAX]), "coefficients has 2 numbers"),
        (machine(&[3, -1]), "vectors_per_class does not fit its 2 classes"),
        (machine(&[1, 1]).text("kernel_type", "RBF"), "kernel_params must be"),
        (machine(&[1, 1]).floats("prob_a", &[1.0]), "prob_b is missing"),
        (encoder().floats("keys_floats", &[1.0, 2.0]), "it has 2 keys and 1 values"),
        (encoder().texts("keys_strings", &["a"]), "must both be text, or both numbers"),
    ] {
        let found = refusal(&model("N 2", vec![node], vec![]));
        assert!(found.contains(cause), "{found}");
    }
}

#[test]
fn categories_are_sorted_and_tell_no_fill() {
    let text =
        |name, text: &str| TensorProto { string_data: vec![text.into()], ..tensor(name, 8, &[]) };
    let nodes = vec![
        node("Equal", "x none", "is_missing"),
        node("Where", "is_missing fill x", "filled"),
        node("ai.onnx.ml:OneHotEncoder", "filled", "y")
            .texts("cats_strings", &["z", "b"])
            .int("zeros", 0),
    ];
    let compilation =
        read(&of_text("N 1", nodes, vec![text("fill", "z"), text("none", "")])).unwrap();
    let column = &table(&compilation).columns[0];
    assert_eq!(column.texts, Some(["", "b", "z"].map(|text| Some(text.into())).into()));
    assert!(column.is_closed && column.takes_missing);
    let flags = |x: f64| Vec::from_iter(run(compilation.clone(), &[1, 1], &[x]));
    let expected = [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 0.0], [0.0, 0.0]];
    assert_eq!([0.0, 1.0, 2.0, f64::NAN, UNKNOWN].map(flags), expected);
}

#[test]
fn text_is_only_moved_and_compared_with_constants() {
    for (node, cause) in [
        (node("Relu", "x", "y"), "it takes text, where numbers are needed"),
        (node("Cast", "x", "y").int("to", 1), "a cast of text to numbers"),
        (node("Equal", "x x", "y"), "can only be compared with constants"),
        (node("Identity", "x", "y"), "every output is text"),
    ] {
        let found = refusal(&of_text("N 2", vec![node], vec![]));
        assert!(found.contains(cause), "{found}");
    }
}
