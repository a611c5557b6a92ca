//! What an explanation says of the source's layers.

use ndarray::array;
use ringfold::dialects::tensor::Operation;
use ringfold::dialects::{Role, TensorBuilder};
use ringfold::files::Stored;
use ringfold::ir::Location;
use ringfold::{Compilation, Interval, Model, Options, Result, compile};

#[test]
fn a_layer_before_a_function_shows_its_own_range() -> Result<()> {
    let mut builder = TensorBuilder::new();
    let x = builder.input("x", Role::Encrypted, &[2])?;
    let weights = array![[3.0, -1.0, 0.5], [2.0, 1.0, 4.0]];
    let w = builder.constant("w", &weights.into_dyn().into_shared())?;
    builder.set_location(Location::file("net.py", 1, 0));
    let dense = builder.apply(&Operation::Matmul, &[x, w])?;
    builder.set_location(Location::file("net.py", 2, 0));
    let y = builder.apply(&Operation::Sigmoid, &[dense])?;
    let (program, materials) = builder.finish(&[y])?;
    let example = vec![array![1.0, 0.5].into_dyn().into_shared()];
    let source = Compilation::new(program).with_materials(materials);
    let model = compile(source, &[example], &Options::default().with_tolerance(0.01))?;

    for model in [&model, &Model::from_bytes(&model.to_bytes()?)?] {
        let explanation = model.explain()?;
        assert_eq!(explanation.layers[0].operations, ["matmul"]);
        assert_eq!(explanation.layers[0].range, Interval { low: -0.5, high: 4.0 });
        let text = explanation.to_string();
        assert!(text.contains("1 example, with a margin"), "{text}");
    }
    Ok(())
}
