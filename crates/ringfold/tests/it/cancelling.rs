//! A compilation that is cancelled stops in the middle of a pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringfold::trace::{Input, trace};
use ringfold::{Error, ErrorKind, Options, Tensor, compile, default_pipeline};

#[test]
fn a_compilation_ends_with_the_first_error_of_its_poll() {
    let source = trace([("x", Input::encrypted([4]))], |[x]| x.tanh()).unwrap();
    let example =
        |k: usize| vec![Tensor::from_shape_fn(&[4][..], |i| ((4 * k + i[0]) as f64).sin())];
    let examples: Vec<_> = (0..8).map(example).collect();
    // The poll fails only once, so a search that took the error for a failed candidate would go on.
    let cancel_at = |last: usize| {
        let asked = Arc::new(AtomicUsize::new(0));
        let count = asked.clone();
        let options = Options::default().with_poll(move || match count.fetch_add(1, Relaxed) + 1 {
            now if now == last => Err(Error::new(ErrorKind::Tolerance, "enough")),
            _ => Ok(()),
        });
        (compile(source.clone(), &examples, &options).err(), asked.load(Relaxed))
    };
    let (fault, all) = cancel_at(0);
    assert!(fault.is_none() && all > 20 * default_pipeline().passes().len(), "{all}");
    for last in (1..8).map(|eighths| all * eighths / 8) {
        let (fault, asked) = cancel_at(last);
        assert_eq!((fault.unwrap().message(), asked), ("enough", last));
    }
}
