//! Each function of one number: its values, its interval, and what is refused.

use ringfold_dialects::tensor::UserFunction;
use ringfold_dialects::torch::{Argument, Call};
use ringfold_ir::interp::{Flow, MethodTable};
use ringfold_ir::{Datum, Error, ErrorKind};
use ringfold_plan::Ranges;

use super::*;

type Exact = fn(f64) -> f64;

fn unary(operation: &Operation) -> Compilation {
    source(&[64], |b, x| b.apply(operation, &[x]))
}

fn of_each(function: impl Fn(f64) -> f64) -> impl Fn(&[Tensor]) -> Tensor {
    move |call| call[0].mapv(&function).into_shared()
}

fn assert_follows(source: &Compilation, (low, high): (f64, f64), function: impl Fn(f64) -> f64) {
    let mut draws = Draws::new(1);
    let compiled = compile(source, goal(draws.calls(40, &[64], low, high), None)).unwrap();
    // Everything that encryption will accept.
    let bounds = Calibration::of(&compiled).unwrap().bounds[0];
    assert!(bounds.contains(low) && bounds.contains(high), "{bounds}");
    checked_error(&compiled, &draws.calls(30, &[64], bounds.low, bounds.high), of_each(function));
}

#[test]
fn every_function_is_within_the_tolerance_on_all_inputs_that_are_accepted() {
    use Operation::*;
    let cases: [(Operation, (f64, f64), Exact); 21] = [
        (Relu, (-3.0, 3.0), |x| x.max(0.0)),
        (Relu, (-1.0, 20.0), |x| x.max(0.0)),
        (LeakyRelu { slope: 0.2 }, (-5.0, 1.0), |x| x.max(0.2 * x)),
        (Abs, (-1e-3, 1e-3), f64::abs),
        (Clamp { min: Some(0.0), max: Some(6.0) }, (-4.0, 9.0), |x| x.clamp(0.0, 6.0)),
        (Elu { alpha: 1.5 }, (-4.0, 4.0), |x| if x > 0.0 { x } else { 1.5 * (x.exp() - 1.0) }),
        (Gelu { tanh: false }, (-6.0, 6.0), |x| x * (1.0 + libm::erf(x / 2f64.sqrt())) / 2.0),
        (Softplus { beta: 2.0, threshold: 20.0 }, (-3.0, 8.0), |x| (2.0 * x).exp().ln_1p() / 2.0),
        (Silu, (-2.0, 12.0), |x| x / (1.0 + (-x).exp())),
        (Sigmoid, (-60.0, 25.0), |x| 0.5 + 0.5 * (x / 2.0).tanh()),
        (Tanh, (-3.0, 3.0), f64::tanh),
        (Erf, (-2.0, 2.0), libm::erf),
        (Exp, (-8.0, 2.0), f64::exp),
        (Log, (0.1, 100.0), f64::ln),
        (Sqrt, (0.0, 1e4), f64::sqrt),
        (Sqrt, (2.0, 3.0), f64::sqrt),
        (Rsqrt, (0.5, 40.0), |x| x.powf(-0.5)),
        (Reciprocal, (1.0, 100.0), f64::recip),
        (Reciprocal, (-7.0, -0.5), f64::recip),
        (Sin, (-10.0, 10.0), f64::sin),
        (Cos, (0.0, 3.0), f64::cos),
    ];
    for (operation, range, function) in cases {
        assert_follows(&unary(&operation), range, function);
    }
}

#[test]
fn powers_may_be_fractional_or_negative() {
    for (power, range) in [(1.5, (0.0, 4.0)), (-0.3, (0.5, 9.0)), (-2.0, (-3.0, -1.0))] {
        let program = source(&[64], |b, x| {
            let power = b.number(power);
            b.apply(&Operation::Power, &[x, power])
        });
        assert_follows(&program, range, |x| x.powf(power));
    }
}

#[test]
fn a_users_function_is_fitted_inside_its_domain() {
    let cases: [(Exact, (f64, f64)); 3] = [
        (|x| x * x.exp().ln_1p().tanh(), (-4.0, 4.0)),
        (|x| (x / (1.0 - x)).ln(), (0.05, 0.9)),
        (|x| (x - 0.3).abs(), (-1.0, 1.0)),
    ];
    for (function, range) in cases {
        let own = UserFunction::new("own", move |points| {
            Ok(points.iter().copied().map(function).collect())
        });
        assert_follows(&source(&[64], |b, x| b.map(&own, x)), range, function);
    }
    let failing = UserFunction::new("own", |_| Err(Error::new(ErrorKind::Execution, "no luck")));
    let examples = Draws::new(1).calls(1, &[4], 0.0, 1.0);
    let error =
        compile(&source(&[4], |b, x| b.map(&failing, x)), goal(examples, None)).unwrap_err();
    assert!(error.to_string().contains("no luck"), "{error}");
}

#[test]
fn a_tight_tolerance_takes_a_composite() {
    let mut draws = Draws::new(2);
    let clamp = Operation::Clamp { min: Some(-0.5), max: Some(1.0) };
    for (operation, (min, max)) in [(Operation::Relu, (0.0, 9.0)), (clamp, (-0.5, 1.0))] {
        let compiled =
            compile(&unary(&operation), goal(draws.calls(40, &[64], -2.0, 2.0), Some(1e-6)))
                .unwrap();
        assert!(
            degrees(&compiled).len() > 3 && degrees(&compiled).iter().all(|&degree| degree < 32)
        );
        let calls =
            [draws.calls(20, &[64], -3.5, 3.5), draws.calls(20, &[64], min - 1e-5, min + 1e-5)];
        checked_error(&compiled, &calls.concat(), of_each(|x| x.clamp(min, max)));
    }
}

#[test]
fn a_declared_range_is_covered_whole_and_never_narrowed() {
    let mut draws = Draws::new(3);
    let range = Interval { low: -30.0, high: 30.0 };
    for examples in [draws.calls(3, &[64], -0.1, 0.1), Vec::new()] {
        let mut goal = goal(examples, Some(1e-3));
        goal.ranges.push(("x".into(), range));
        let compiled = compile(&unary(&Operation::Tanh), goal).unwrap();
        assert_eq!(Calibration::of(&compiled).unwrap().bounds, [range]);
        assert_eq!(Accuracy::of(&compiled).unwrap().ranges, Ranges::Proved);
        checked_error(&compiled, &draws.calls(20, &[64], -30.0, 30.0), of_each(f64::tanh));
    }
}

#[test]
fn constant_examples_get_an_interval_all_the_same() {
    for (operation, value) in
        [(Operation::Tanh, 0.0), (Operation::Relu, 0.0), (Operation::Log, 3.0)]
    {
        let mut draws = Draws::new(4);
        let compiled =
            compile(&unary(&operation), goal(draws.calls(1, &[64], value, value), Some(1e-2)))
                .unwrap();
        checked_error(
            &compiled,
            &draws.calls(5, &[64], value - 0.5, value + 0.5),
            reference(&unary(&operation)),
        );
    }
}

#[test]
fn a_kink_that_is_never_passed_costs_nothing() {
    let program = source(&[64], |b, x| {
        let positive = b.apply(&Operation::Sigmoid, &[x])?;
        b.apply(&Operation::Relu, &[positive])
    });
    let mut draws = Draws::new(5);
    let compiled = compile(&program, goal(draws.calls(4, &[64], -2.0, 2.0), None)).unwrap();
    assert_eq!(degrees(&compiled).len(), 1);
    checked_error(&compiled, &draws.calls(5, &[64], -2.0, 2.0), reference(&program));
}

#[test]
fn arguments_outside_the_domain_are_refused_with_the_line() {
    let examples = Draws::new(6).calls(2, &[64], -1.0, 1.0);
    let error = compile(&unary(&Operation::Reciprocal), goal(examples, None)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Range);
    assert!(
        error.to_string().starts_with("model.py:7") && error.message().contains("one sign"),
        "{error}"
    );

    let mut goal = goal(Draws::new(6).calls(2, &[64], 1.0, 2.0), None);
    goal.ranges.push(("x".into(), Interval { low: -1.0, high: 2.0 }));
    let error = compile(&unary(&Operation::Log), goal).unwrap_err();
    assert!(error.message().contains("declared range is [-1, 2]"), "{error}");
}

#[test]
fn a_tolerance_out_of_reach_names_the_line_and_one_that_can_be_met() {
    let mut examples = Draws::new(7).calls(2, &[64], 0.0, 1.0);
    examples[0][0][0] = 0.0;
    let attempt =
        |tolerance| compile(&unary(&Operation::Sqrt), goal(examples.clone(), Some(tolerance)));
    let error = attempt(1e-9).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Tolerance);
    assert!(
        error.to_string().starts_with("model.py:7") && error.message().contains("sqrt"),
        "{error}"
    );
    let best =
        error.notes()[0].split(' ').find_map(|word| word.trim_end_matches('.').parse::<f64>().ok());
    assert!(attempt(best.unwrap()).is_ok() && attempt(best.unwrap() / 2.0).is_err());
}

#[test]
fn a_torch_call_on_a_secret_is_lowered_unless_a_handler_covers_it() {
    let call = |target, args: Vec<Argument>| Operation::Call(Call::function(target, args).into());
    let mut program = source(&[64], |b, x| {
        let scaled = b.apply(
            &call("_operator.mul", vec![Argument::Operand(0), Argument::Literal(0.5.into())]),
            &[x],
        )?;
        b.apply(&call("torch.tanh", vec![Argument::Operand(0)]), &[scaled])
    });
    let lowerable = |c: &Compilation| {
        c.program
            .walk()
            .filter(|&op| ringfold_dialects::torch::lowered_meaning(op).is_some())
            .count()
    };
    assert_eq!(lowerable(&program), 2);
    assert_follows(&program, (-3.0, 3.0), |x| (x / 2.0).tanh());

    let handler = MethodTable::<Datum>::new("torch").key("handlers").linked_if(
        "torch.call",
        |op| Call::of(op).is_ok_and(|call| call.target == "torch.tanh"),
        |_| {
            Ok(Some(ringfold_ir::interp::Method::new(|call| {
                Ok(Flow::Values(call.take_operands()))
            })))
        },
    );
    ringfold_compile::ClearExtensions(vec![handler]).store(&mut program);
    assert_eq!(lowerable(&Pipeline::new([passes::lower_torch_calls()]).run(&program).unwrap()), 1);
}
