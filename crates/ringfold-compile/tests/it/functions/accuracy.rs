//! The budget: how it is shared, and how well the predicted error holds on unseen data.

use ringfold_plan::Ranges;

use super::*;

/// Linear layers between these widths, with `activation` between them and `last` after them.
fn network(
    widths: &[usize],
    activation: &Operation,
    last: Option<&Operation>,
    seed: u64,
) -> Compilation {
    let mut draws = Draws::new(seed);
    source(&widths[..1], |b, mut x| {
        for (index, pair) in widths.windows(2).enumerate() {
            let size = (6.0 / pair[0] as f64).sqrt();
            let weight = b.constant("weight", &draws.uniform(&[pair[1], pair[0]], -size, size))?;
            let bias = b.constant("bias", &draws.uniform(&[pair[1]], -0.2, 0.2))?;
            x = b.apply(&Operation::Linear, &[x, weight, bias])?;
            if let Some(function) = if index + 2 < widths.len() { Some(activation) } else { last } {
                x = b.apply(function, &[x])?;
            }
        }
        Ok(x)
    })
}

#[test]
fn the_prediction_holds_on_unseen_data_and_is_near_what_is_found() {
    let cases = [
        (&[16, 24, 24, 4][..], Operation::Relu, None),
        (&[16, 24, 1], Operation::Relu, Some(Operation::Sigmoid)),
        (&[16, 16, 16, 16, 4], Operation::Silu, None),
        (&[16, 24, 6], Operation::Tanh, Some(Operation::Softmax { axis: -1 })),
    ];
    for (seed, (widths, activation, last)) in (0..).zip(cases) {
        for examples in [1, 64] {
            let (program, mut draws) =
                (network(widths, &activation, last.as_ref(), seed), Draws::new(20 + seed));
            let compiled =
                compile(&program, goal(draws.calls(examples, &[16], -1.0, 1.0), Some(0.02)))
                    .unwrap();
            let error =
                checked_error(&compiled, &draws.calls(150, &[16], -1.0, 1.0), reference(&program));
            assert!(predicted(&compiled) <= 8.0 * error, "{} for {error}", predicted(&compiled));
        }
    }
}

#[test]
fn errors_of_like_elements_add_up_in_full() {
    let program = source(&[500], |b, x| {
        let each = b.apply(&Operation::Tanh, &[x])?;
        b.apply(&Operation::Sum { axes: vec![], keepdims: false }, &[each])
    });
    let constant = |value| vec![Tensor::from_elem(vec![500], value)];
    let compiled =
        compile(&program, goal(vec![constant(-1.0), constant(1.0)], Some(0.01))).unwrap();
    let calls: Vec<_> = (0..50).map(|i| constant(f64::from(i) / 25.0 - 1.0)).collect();
    checked_error(&compiled, &calls, reference(&program));
}

#[test]
fn the_site_that_matters_more_gets_the_higher_degree() {
    let program = source(&[32], |b, x| {
        let (weak, strong) = (b.apply(&Operation::Abs, &[x])?, b.apply(&Operation::Abs, &[x])?);
        let factor = b.number(0.01);
        let weak = b.apply(&Operation::Multiply, &[weak, factor])?;
        b.apply(&Operation::Add, &[weak, strong])
    });
    let mut draws = Draws::new(11);
    let compiled = compile(&program, goal(draws.calls(40, &[32], -1.0, 1.0), Some(0.01))).unwrap();
    checked_error(&compiled, &draws.calls(40, &[32], -1.0, 1.0), reference(&program));
    let [weak, strong] = degrees(&compiled)[..] else { panic!("two sites") };
    assert!(4 * weak < strong && strong < 128, "{weak} and {strong}");
}

#[test]
fn ranges_are_proved_only_where_that_is_cheap() {
    let ranges = |widths: &[usize]| {
        let program = network(widths, &Operation::Relu, Some(&Operation::Tanh), 12);
        let compiled =
            compile(&program, goal(Draws::new(13).calls(40, &widths[..1], -1.0, 1.0), Some(0.05)));
        Accuracy::of(&compiled.unwrap()).unwrap().ranges
    };
    assert_eq!(ranges(&[2, 3]), Ranges::Proved);
    assert_eq!(ranges(&[32, 32, 32, 32]), Ranges::Measured);
}

#[test]
fn dozens_of_sites_are_planned_in_groups_and_alike_on_every_run() {
    let program = network(&[6; 61], &Operation::Tanh, None, 14);
    let mut draws = Draws::new(15);
    let goal = goal(draws.calls(32, &[6], -1.0, 1.0), Some(1e-3));
    let compiled = compile(&program, goal.clone()).unwrap();
    checked_error(&compiled, &draws.calls(30, &[6], -1.0, 1.0), reference(&program));
    assert!(compiled.program.to_text() == compile(&program, goal).unwrap().program.to_text());
}
