//! Graphs built here from the message structs: good ones against known values, and bad ones for their errors.

mod tables;

use std::path::Path;

use prost::Message;
use ringfold_dialects::{clear, tensor_shape};
use ringfold_ir::interp::Interpreter;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, ErrorKind, Result, Tensor};

use super::proto::*;
use super::{Interface, Options, load};

fn node(op_type: &str, inputs: &str, outputs: &str) -> NodeProto {
    let names = |list: &str| list.split_whitespace().map(String::from).collect();
    let (domain, op_type) = op_type.rsplit_once(':').unwrap_or(("", op_type));
    let (input, output) = (names(inputs), names(outputs));
    NodeProto {
        op_type: op_type.into(),
        domain: domain.into(),
        input,
        output,
        ..Default::default()
    }
}

impl NodeProto {
    fn with(mut self, name: &str, ty: AttributeType, attribute: Attribute) -> Self {
        self.attribute.push(Attribute { name: name.into(), r#type: ty as i32, ..attribute });
        self
    }

    fn int(self, name: &str, i: i64) -> Self {
        self.with(name, AttributeType::Int, Attribute { i, ..Default::default() })
    }

    fn floats(self, name: &str, floats: &[f32]) -> Self {
        self.with(
            name,
            AttributeType::Floats,
            Attribute { floats: floats.into(), ..Default::default() },
        )
    }

    fn text(self, name: &str, text: &str) -> Self {
        self.with(name, AttributeType::String, Attribute { s: text.into(), ..Default::default() })
    }
}

fn tensor(name: &str, data_type: i32, dims: &[i64]) -> TensorProto {
    TensorProto { name: name.into(), data_type, dims: dims.into(), ..Default::default() }
}

fn number(name: &str, value: f32) -> TensorProto {
    TensorProto { float_data: vec![value], ..tensor(name, 1, &[]) }
}

fn integers(name: &str, values: &[i64]) -> TensorProto {
    TensorProto { int64_data: values.into(), ..tensor(name, 7, &[values.len() as i64]) }
}

/// A model of the input `x`, whose axes are numbers or names, and of the outputs whose names start with `y`.
fn model(axes: &str, node: Vec<NodeProto>, initializer: Vec<TensorProto>) -> Vec<u8> {
    let axis = |axis: &str| match axis.parse() {
        Ok(extent) => Dimension { dim_value: Some(extent), ..Default::default() },
        Err(_) => Dimension { dim_param: axis.into(), ..Default::default() },
    };
    let shape = Some(Shape { dim: axes.split_whitespace().map(axis).collect() });
    let ty = TypeProto { tensor_type: Some(TensorType { elem_type: 1, shape }) };
    let input = vec![ValueInfo { name: "x".into(), r#type: Some(ty) }];
    let outputs = node.iter().flat_map(|node| &node.output).filter(|name| name.starts_with('y'));
    let output = outputs.map(|name| ValueInfo { name: name.clone(), r#type: None }).collect();
    let graph = Some(GraphProto { node, initializer, input, output, ..Default::default() });
    let opset_import = vec![OperatorSetId { domain: String::new(), version: 17 }];
    ModelProto { graph, opset_import, ..Default::default() }.encode_to_vec()
}

fn read(bytes: &[u8]) -> Result<Compilation> {
    Options::default().read(bytes, "m.onnx")
}

fn refusal(bytes: &[u8]) -> String {
    read(bytes).unwrap_err().to_string()
}

fn run(compilation: Compilation, shape: &[usize], x: &[f64]) -> Tensor {
    let interpreter = Interpreter::<Datum>::new(["clear", "main"])
        .register_all(clear::tables())
        .register(clear::materials(&compilation.material_bindings));
    let x = Tensor::from_shape_vec(shape, x.to_vec()).unwrap();
    let results = interpreter.link(compilation.program, "main").unwrap().run(vec![x.into()]);
    results.unwrap()[0].tensor().unwrap()
}

fn operations(compilation: &Compilation) -> Vec<&str> {
    let is_work = |dialect| matches!(dialect, "ringfold_tensor" | "fhelium_semantic");
    let work = compilation.program.walk().filter(|op| is_work(op.dialect()));
    work.filter_map(|op| op.name().rsplit('.').next()).collect()
}

/// `x.view(x.size(0), -1) * 2`, as it is written for a dynamic batch.
fn flattening(axes: &str) -> Vec<u8> {
    let nodes = vec![
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "rows"),
        node("Concat", "rows rest", "target").int("axis", 0),
        node("Reshape", "x target", "flat"),
        node("Mul", "flat two", "y"),
        node("NeverNeeded", "x", "unused"),
    ];
    model(axes, nodes, vec![integers("zero", &[0]), integers("rest", &[-1]), number("two", 2.0)])
}

#[test]
fn shape_arithmetic_folds_and_the_batch_becomes_one() {
    let compilation = read(&flattening("N 2 2")).unwrap();
    assert_eq!(operations(&compilation), ["reshape", "multiply"]);
    assert_eq!(Interface::of(&compilation).unwrap().batched_inputs, ["x"]);
    let y = run(compilation, &[1, 2, 2], &[1.0, 2.0, 3.0, 4.0]);
    assert_eq!(y, ndarray::array![[2.0, 4.0, 6.0, 8.0]].into_dyn());
}

#[test]
fn other_dynamic_axes_need_a_shape() {
    let bytes = flattening("N 1 length");
    assert!(refusal(&bytes).contains("(input x): its axis 2 (\"length\") is dynamic"));
    let given =
        |name, shape: [usize; 3]| Options::default().with_shape(name, shape).read(&bytes, "m");
    assert_eq!(run(given("x", [2, 1, 3]).unwrap(), &[2, 1, 3], &[0.0; 6]).shape(), [2, 3]);
    assert!(given("x", [2, 2, 3]).unwrap_err().message().contains("not [2, 2, 3]"));
    assert!(given("z", [2, 1, 3]).unwrap_err().message().contains("no input \"z\""));
}

#[test]
fn an_example_sizes_dynamic_axes() {
    let sized = |axes, example: &[usize]| {
        let bytes = model(axes, vec![node("Neg", "x", "y")], vec![]);
        let program = Options::default().with_example("x", example).read(&bytes, "m")?.program;
        Ok(tensor_shape(program.type_of(program.function_arguments("main")?[0])).unwrap())
    };
    let cases: [(_, &[_], &[_]); 8] = [
        ("N T 4", &[2, 3, 4], &[2, 3, 4]),
        ("N T 4", &[3, 4], &[1, 3, 4]),
        ("-1 0 4", &[12], &[1, 3, 4]),
        ("1 1 H W", &[5, 6], &[1, 1, 5, 6]),
        ("N 2 2", &[4], &[1, 2, 2]),
        ("T batch 4", &[3, 2, 4], &[3, 2, 4]),
        ("N", &[7], &[7]),
        ("N", &[], &[1]),
    ];
    for (axes, example, expected) in cases {
        assert_eq!(sized(axes, example).unwrap(), expected, "{axes}");
    }
    let refused: [(_, &[_], _); 6] = [
        ("N T 4", &[3, 5], "[N, T, 4], which an example of the shape [3, 5] does not settle"),
        ("N T 4", &[13], "does not settle"),
        ("N T 4", &[4], "does not settle"),
        ("N H W", &[12], "does not settle"),
        ("T batch 4", &[3, 4], "does not settle"),
        ("N T T", &[2, 3], "axis 2 (\"T\") is given as 3, but as 2"),
    ];
    for (axes, example, expected) in refused {
        let outcome: Result<_> = sized(axes, example);
        assert!(outcome.as_ref().unwrap_err().message().contains(expected), "{outcome:?}");
    }
}

#[test]
fn a_mask_keeps_what_its_type_does_to_the_scores() {
    let masked = |fill| {
        let nodes = vec![
            node("Add", "x fill", "sum"),
            node("Softmax", "sum", "p"),
            node("IsNaN", "p", "lost"),
            node("Where", "lost zero p", "y"),
        ];
        read(&model("2", nodes, vec![number("fill", fill), number("zero", 0.0)])).unwrap()
    };
    assert_eq!(operations(&masked(-1e4)), ["add", "softmax", "replace_nan"]);
    assert_eq!(run(masked(-1e9), &[2], &[1.0, 2.0]).as_slice().unwrap(), [0.5, 0.5]);
    assert_eq!(run(masked(f32::NEG_INFINITY), &[2], &[1.0, 2.0]).as_slice().unwrap(), [0.0, 0.0]);
}

#[test]
fn labels_beside_scores_are_dropped() {
    let classifier = |coefficients: &[f32]| {
        let nodes = vec![
            node("ai.onnx.ml:LinearClassifier", "x", "label scores")
                .floats("coefficients", coefficients)
                .floats("intercepts", &[0.5, -0.5])
                .text("post_transform", "LOGISTIC"),
            node("Cast", "label", "y_label").int("to", 7),
            node("ai.onnx.ml:Normalizer", "scores", "normal").text("norm", "L1"),
            node("ai.onnx.ml:ZipMap", "normal", "y"),
        ];
        read(&model("N 1", nodes, vec![])).unwrap()
    };
    let binary = classifier(&[-2.0, 2.0]);
    assert_eq!(Interface::of(&binary).unwrap().dropped_outputs, ["y_label"]);
    let against_the_rest = classifier(&[-2.0, 1.0]);
    assert_eq!(operations(&against_the_rest), ["linear", "sigmoid", "normalize"]);
    assert!((run(against_the_rest, &[1, 1], &[0.7]).sum() - 1.0).abs() < 1e-15);
    let alone = read(&model("3", vec![node("ArgMax", "x", "y")], vec![])).unwrap();
    assert_eq!(run(alone, &[3], &[0.2, 0.9, -1.0]).sum(), 1.0);
}

#[test]
fn faults_are_reported_together_at_their_nodes() {
    let trace = "File \"net.py\", line 14, in forward\n  x = self.rnn(x)\n\
                 File \"lib/site-packages/torch/nn/rnn.py\", line 900, in forward";
    let entry = Entry { key: "pkg.torch.onnx.stack_trace".into(), value: trace.into() };
    let nodes = vec![
        NodeProto { name: "rnn".into(), metadata_props: vec![entry], ..node("Loop", "x", "a") },
        node("Relu", "a", "b"),
        NodeProto { name: "odd\n\x1b[2J".into(), ..node("Relu", "b", "c").int("mystery", 1) },
        node("Gelu", "x", "d").text("approximate", "quick"),
        node("Sum", "c d", "y"),
    ];
    let error = read(&model("3", nodes, vec![])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    let expected = [
        "net.py:14 (rnn): Loop: this operator is not supported",
        "m.onnx (odd\\n\\u{1b}[2J): Relu: the attribute \"mystery\" is not supported",
        "m.onnx (d): Gelu: approximate \"quick\" is not supported, only none, tanh",
    ];
    assert_eq!(error.to_string(), expected.join("\n"));
}

fn times(weight: TensorProto) -> Vec<u8> {
    model("2", vec![node("Mul", "x w", "y")], vec![weight])
}

#[test]
fn weights_are_read_raw_and_typed() {
    let raw = |code, bytes: &[u8]| TensorProto {
        raw_data: bytes.to_vec().into(),
        ..tensor("w", code, &[2])
    };
    let typed =
        |code, bits: &[i32]| TensorProto { int32_data: bits.into(), ..tensor("w", code, &[2]) };
    for weight in [
        raw(1, &[0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0]),
        raw(10, &[0, 0x3c, 0, 0xc0]),
        raw(16, &[0x80, 0x3f, 0, 0xc0]),
        raw(3, &[1, 0xfe]),
        raw(22, &[0xe1]),
        typed(10, &[0x3c00, 0xc000]),
        typed(17, &[0x38, 0xc0]),
        typed(5, &[1, -2]),
        TensorProto { double_data: vec![1.0, -2.0], ..tensor("w", 11, &[2]) },
    ] {
        let y = run(read(&times(weight.clone())).unwrap(), &[2], &[1.0, 1.0]);
        assert_eq!(y.as_slice().unwrap(), [1.0, -2.0], "{weight:?}");
    }
}

#[test]
fn bad_graphs_are_refused() {
    let filled = |shape| {
        model("1", vec![node("ConstantOfShape", "shape", "y")], vec![integers("shape", shape)])
    };
    let plain = |nodes| model("2", nodes, vec![]);
    for (bytes, expected) in [
        (vec![], "empty"),
        (b"PK\x03\x04".to_vec(), "torch.onnx.export"),
        (b"x,y\n1,2\n".to_vec(), "not an ONNX model"),
        (times(tensor("w", 1, &[1 << 27])), "it has 0 elements"),
        (times(tensor("w", 1, &[1 << 40, 1 << 40])), "passes the limit"),
        (times(tensor("w", 1, &[-1])), "the extent -1"),
        (times(tensor("w", 99, &[2])), "element type 99"),
        (times(integers("w", &[1, 2, 3])), "[2] and [3]"),
        (filled(&[1 << 14, 1 << 14]), "would compute more than"),
        (plain(vec![node("Relu", "y", "a"), node("Relu", "a", "y")]), "nothing before defines it"),
        (plain(vec![node("Relu", "x", "y"), node("Tanh", "x", "y")]), "defined twice"),
        (plain(vec![node("Add", "x", "y")]), "it needs 2 inputs"),
        (model("2", vec![node("Gather", "x i", "y")], vec![integers("i", &[2])]), "no index 2"),
        (plain(vec![node("LSTM", "x x x", "y")]), "must have three axes"),
        (plain(vec![node("Reshape", "x x", "y")]), "must be a constant"),
        (plain(vec![node("Dropout", "x", "a y")]), "output 1 is not supported"),
        (plain(vec![node("Softmax", "x", "y").text("axis", "0")]), "must be of type Int"),
        (plain(vec![node("BatchNormalization", "x", "y").int("training_mode", 1)]), "model.eval()"),
    ] {
        let message = refusal(&bytes);
        assert!(message.starts_with("m.onnx") && message.contains(expected), "{message}");
    }
}

#[test]
fn damaged_files_never_panic() {
    let bytes = flattening("N 2 2");
    for end in 0..bytes.len() {
        assert!(read(&bytes[..end]).is_err(), "cut at {end}");
    }
    let refused = (0..8 * bytes.len()).filter(|bit| {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        read(&damaged).is_err()
    });
    assert!(refused.count() > 4 * bytes.len());
}

/// A model whose weight is `length` bytes from `offset` in the file at `location`.
fn external_model(location: &str, offset: &str, length: &str) -> Vec<u8> {
    let pairs = [("location", location), ("offset", offset), ("length", length)];
    let external_data = pairs.map(|(key, value)| Entry { key: key.into(), value: value.into() });
    times(TensorProto {
        external_data: external_data.into(),
        data_location: 1,
        ..tensor("w", 1, &[2])
    })
}

#[cfg(unix)]
#[test]
fn a_snapshot_of_a_cache_reads_its_blobs_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let (cache, data) = (root.path(), [1.0_f32, -2.0].map(f32::to_le_bytes).concat());
    let place = |path: &str| {
        std::fs::create_dir_all(cache.join(path).parent().unwrap()).unwrap();
        let _ = std::fs::remove_file(cache.join(path));
        cache.join(path)
    };
    let link = |path: &str, target: &str| std::os::unix::fs::symlink(target, place(path)).unwrap();
    for path in ["repo/blobs/2", "repo/token", "other/blobs/2", "blobs/ab/3"] {
        std::fs::write(place(path), &data).unwrap();
    }
    std::fs::write(place("repo/blobs/1"), external_model("w", "0", "8")).unwrap();
    link("repo/blobs/3", "../../blobs/ab/3");
    link("repo/blobs/4", "../token");
    let model = "repo/snapshots/r/onnx/m.onnx";
    link(model, "../../../blobs/1");
    let with = |target: &str| {
        link("repo/snapshots/r/onnx/w", &format!("../../../{target}"));
        load(cache.join(model))
    };
    let is_refused = |target| with(target).unwrap_err().message().contains("not a file inside");
    let y = run(with("blobs/2").unwrap(), &[2], &[1.0, 1.0]);
    assert_eq!(y.as_slice().unwrap(), [1.0, -2.0]);
    assert!(
        ["token", "../other/blobs/2", "blobs/3", "blobs/4", "blobs"].into_iter().all(is_refused)
    );
    std::fs::write(place("blobs/.huggingface-shared-blobs"), "1\n").unwrap();
    assert!(with("blobs/3").is_ok());
    // A model that is no blob has only its own folder.
    std::fs::write(place(model), external_model("w", "0", "8")).unwrap();
    assert!(is_refused("blobs/2"));
}

#[test]
fn external_weights_come_only_from_inside_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("outside.bin"));
    std::fs::create_dir_all(folder.join("weights")).unwrap();
    let data = [9.0_f32, 1.0, -2.0].map(f32::to_le_bytes).concat();
    std::fs::write(folder.join("weights/w.bin"), &data).unwrap();
    std::fs::write(&outside, &data).unwrap();
    let external = |location: &Path, offset: &str, length: &str| {
        let bytes = external_model(location.to_str().unwrap(), offset, length);
        std::fs::write(folder.join("m.onnx"), bytes).unwrap();
        load(folder.join("m.onnx"))
    };
    let inside = Path::new("weights/w.bin");
    let y = run(external(inside, "4", "8").unwrap(), &[2], &[1.0, 1.0]);
    assert_eq!(y.as_slice().unwrap(), [1.0, -2.0]);

    let mut escapes = vec![outside.as_path(), Path::new("../outside.bin"), Path::new("weights")];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
        std::os::unix::fs::symlink(root.path(), folder.join("up")).unwrap();
        escapes.extend(["link", "up/outside.bin"].map(Path::new));
    }
    for location in escapes {
        let error = external(location, "4", "8").unwrap_err();
        assert!(error.message().contains("not a file inside"), "{error}");
    }
    for (offset, length, expected) in [
        ("8", "8", "that file has 12"),
        ("18446744073709551615", "8", "that file has 12"),
        ("0", "12", "need 8"),
        ("-4", "8", "offset \"-4\""),
    ] {
        let error = external(inside, offset, length).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
    assert_eq!(external(Path::new("lost.bin"), "4", "8").unwrap_err().kind(), ErrorKind::Io);
}
