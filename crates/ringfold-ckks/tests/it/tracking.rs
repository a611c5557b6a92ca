//! A tracked ciphertext decrypts to its right values or is refused, and its record shows nowhere else.

use ringfold_ckks::{
    BootstrapOptions, Bootstrapping, Chebyshev, Ciphertext, Complex64, Error, LinearTransformPlan,
    ParameterSpec, Plaintext, Result, RingKind, Spoilage,
};

use crate::fixture::{Fixture, assert_bits, filled, reals};

/// Room for 512 at the last level.
fn ordinary(levels: usize, ring: RingKind) -> Fixture {
    Fixture::new(ParameterSpec::from_levels(8, levels, 40).with_ring(ring).build_insecure())
}

fn bootstrapping() -> Fixture {
    let spec = ParameterSpec::from_levels(8, 2, 40).with_bootstrapping(Bootstrapping::new(16));
    Fixture::new(spec.build_insecure())
}

impl Fixture {
    fn fresh(&self, values: &[f64]) -> Ciphertext {
        self.engine.encrypt_values(values, &self.secret).unwrap()
    }

    fn refreshed(&self, a: &Ciphertext, options: BootstrapOptions) -> Result<Ciphertext> {
        self.engine.bootstrap(a, &self.parameters.bootstrap_plan(options)?, self)
    }

    #[track_caller]
    fn assert_gives(&self, result: Result<Ciphertext>, expected: &[f64], bits: f64) {
        let expected = filled(expected, self.parameters.slots());
        assert_bits(&self.decrypt(&result.unwrap()), &expected, bits);
    }

    #[track_caller]
    fn spoilage(&self, result: Result<Ciphertext>) -> Spoilage {
        match self.engine.decrypt_values(&result.unwrap(), &self.secret) {
            Err(Error::Spoiled(spoilage)) => spoilage,
            other => panic!("not refused as spoiled: {other:?}"),
        }
    }
}

#[test]
fn every_operation_is_right_within_the_modulus_and_named_past_it() -> Result<()> {
    for ring in [RingKind::Standard, RingKind::ConjugateInvariant] {
        let f = ordinary(1, ring);
        let (e, auto, scale) = (&f.engine, f.engine.automatic(&f), f.parameters.scale(0));
        let last = |x: f64| auto.to_depth(&f.fresh(&[x]), 1);
        let plan = LinearTransformPlan::new(&[0, 1, 2, 3], 2)?;
        let sum_of_four = e.encode_linear_transform(&plan, &[[1.0]; 4], 0, scale)?;
        let public = e.generate_public_key(&f.secret)?;
        // Each makes its argument out of smaller values.
        type Case<'a> = (&'a str, &'a dyn Fn(f64) -> Result<Ciphertext>);
        let cases: [Case<'_>; 16] = [
            ("a sum", &|y| e.add(&last(y / 2.0)?, &last(y / 2.0)?)),
            ("a sum", &|y| e.subtract(&last(y / 2.0)?, &last(-y / 2.0)?)),
            ("a sum", &|y| e.add_scalar(&last(y / 2.0)?, y / 2.0)),
            ("a sum", &|y| auto.add_vector(&last(y / 2.0)?, &[y / 2.0])),
            ("a sum", &|y| e.add(&e.rotate(&last(y / 2.0)?, 1, &f)?, &last(y / 2.0)?)),
            ("a product", &|y| auto.multiply(&f.fresh(&[y / 30.0]), &f.fresh(&[30.0]))),
            ("a product", &|y| e.square(&f.fresh(&[y.sqrt()]))),
            ("a product", &|y| auto.multiply_scalar(&f.fresh(&[y / 2.5]), 2.5)),
            ("a product", &|y| auto.multiply_vector(&f.fresh(&[y / 2.5]), &[2.5])),
            ("a product", &|y| e.add_scalar(&e.multiply_integer(&last(y / 4.0)?, 4)?, 0.0)),
            ("a product", &|y| {
                let a = e.encrypt_public(&e.encode(&[-y / 4.0], 1, scale)?, &public)?;
                e.from_ntt(&e.negate(&e.transfer(&e.multiply_integer(&a, 4)?)?)?)
            }),
            ("a drop of levels", &|y| e.mod_switch(&f.fresh(&[y]), 1)),
            ("a drop of levels", &last),
            ("a linear transform", &|y| e.linear_transform(&f.fresh(&[y / 4.0]), &sum_of_four, &f)),
            ("a linear transform", &|y| {
                e.linear_transform_rescale(&f.fresh(&[y / 4.0]), &sum_of_four, &f)
            }),
            ("a polynomial", &|y| {
                auto.polynomial(&f.fresh(&[1.0]), &Chebyshev::new([y / 2.0 + 0.5, y / 2.0 - 0.5]))
            }),
        ];
        for (index, (blamed, case)) in cases.into_iter().enumerate() {
            f.assert_gives(case(510.0), &[510.0], 16.0);
            for y in [514.0, 900.0] {
                let found = f.spoilage(case(y));
                let Spoilage::Wrapped { step, largest, .. } = found else { panic!("{found}") };
                assert!(step == blamed && (largest - y).abs() < 1e-9, "case {index}: {found}");
            }
        }
    }
    Ok(())
}

#[test]
fn only_a_coefficient_that_wraps_at_the_end_is_refused() -> Result<()> {
    let f = ordinary(1, RingKind::Standard);
    let (e, auto) = (&f.engine, f.engine.automatic(&f));
    let square = |a: Ciphertext| auto.multiply(&a, &a);
    f.assert_gives(square(f.fresh(&[100.0, 2.0, 3.0])), &[1e4, 4.0, 9.0], 16.0);
    let wrapped = square(f.fresh(&[30.0]))?;
    f.assert_gives(e.add_scalar(&wrapped, -500.0), &[400.0], 16.0);
    // The constant coefficient is 900, and the modulus over the scale is 1,024.
    let unchecked = e.decrypt_values(&wrapped.untracked(), &f.secret)?;
    assert!((unchecked[0] + 124.0).abs() < 0.01);
    // 400 + 400i is the coefficient 566 of an eighth root of unity.
    let corner = f.encrypt(&[Complex64::new(400.0, 400.0), Complex64::new(-400.0, -400.0)], 0);
    assert!(matches!(f.spoilage(auto.to_depth(&corner, 1)), Spoilage::Wrapped { .. }));
    Ok(())
}

#[test]
fn a_plaintext_without_its_values_is_tracked_too() -> Result<()> {
    let f = ordinary(1, RingKind::Standard);
    let e = &f.engine;
    let encoded = e.encode(&[30.0], 0, f.parameters.scale(0))?;
    let loaded = || Plaintext::from_polynomial(encoded.polynomial().clone(), encoded.scale());
    f.assert_gives(e.multiply_plaintext(&f.fresh(&[3.0]), &loaded()?), &[90.0], 16.0);
    let product = e.multiply_plaintext(&e.encrypt(&loaded()?, &f.secret)?, &loaded()?);
    assert!(matches!(f.spoilage(product), Spoilage::Wrapped { .. }));
    Ok(())
}

#[test]
fn a_bootstrap_is_right_or_refused_slot_by_slot() -> Result<()> {
    let f = bootstrapping();
    let (e, auto, options) = (&f.engine, f.engine.automatic(&f), BootstrapOptions::default());
    let values = [0.5, -1.9, 100.0, 284.0];
    let spoiled = f.refreshed(&f.fresh(&values), options)?;
    let cause = Spoilage::BootstrapBound { largest: 284.0, bound: 1.0 };
    assert_eq!(f.spoilage(Ok(spoiled.clone())), cause);
    assert_eq!(f.spoilage(f.refreshed(&auto.multiply_scalar(&spoiled, 1e-3)?, options)), cause);
    let masked = auto.multiply_vector(&spoiled, &[1.0, 1.0, 0.0, 0.0]);
    f.assert_gives(masked, &[0.5, -1.9, 0.0, 0.0], 12.0);
    let leading = e.decode_leading(&e.decrypt(&spoiled, &f.secret)?, 2)?;
    assert_bits(&leading, &filled(&values[..2], 2), 12.0);
    f.assert_gives(
        f.refreshed(&f.fresh(&[3.5, -4.0]), options.with_bound(4.0)),
        &[3.5, -4.0],
        13.5,
    );

    let imaginary = f.encrypt(&[Complex64::new(0.5, 3.0)], 0);
    let cause = Spoilage::BootstrapBound { largest: 3.0, bound: 1.0 };
    assert_eq!(f.spoilage(f.refreshed(&imaginary, options)), cause);
    f.assert_gives(f.refreshed(&imaginary, options.with_real(true)), &[0.5], 16.0);
    Ok(())
}

#[test]
fn a_bootstrap_of_the_wrong_period_is_refused() {
    let (f, options) = (bootstrapping(), BootstrapOptions::default().with_period(2));
    let uneven = f.refreshed(&f.fresh(&[0.5, 0.25, 0.5, 0.26]), options);
    assert_eq!(f.spoilage(uneven), Spoilage::BootstrapPeriod { period: 2 });
    f.assert_gives(f.refreshed(&f.fresh(&[0.5, 0.25, 0.5, 0.25]), options), &[0.5, 0.25], 15.5);
}

#[test]
fn a_series_is_right_or_refused_outside_its_interval() {
    let f = ordinary(6, RingKind::Standard);
    let at = |x: &[f64], series| f.engine.automatic(&f).polynomial(&f.fresh(x), series);
    let cubic = Chebyshev::new([0.5, 0.25, 0.0, 0.125]);
    f.assert_gives(at(&[-3.0, 5.0], &cubic), &[cubic.value(-3.0), cubic.value(5.0)], 16.0);
    let z = Complex64::new(0.5, 1.5);
    let complex = f.engine.automatic(&f).polynomial(&f.encrypt(&[z], 0), &cubic).unwrap();
    let expected = 0.5 + 0.25 * z + 0.125 * (4.0 * z * z * z - 3.0 * z);
    assert_bits(&f.decrypt(&complex)[..1], &[expected], 16.0);

    // The series of 1 / (1.25 - x) converges a little way past -1, where its noise does not.
    let decaying = Chebyshev::new(Vec::from_iter((0..48).map(|k| 0.5_f64.powi(k))));
    f.assert_gives(at(&[1.0, -1.01], &decaying), &[2.0, decaying.value(-1.01)], 16.0);
    let cause = Spoilage::OutsideInterval { largest: 1.15, degree: 47 };
    assert_eq!(f.spoilage(at(&[1.0, -1.15], &decaying)), cause);
}

#[test]
fn values_that_are_lost_in_noise_are_refused() -> Result<()> {
    let f = ordinary(3, RingKind::Standard);
    let auto = f.engine.automatic(&f);
    let huge = auto.multiply_scalar(&f.fresh(&[1.0, 2.0]), 1e15)?;
    assert!(matches!(f.spoilage(auto.multiply_scalar(&huge, 1e-15)), Spoilage::Noise { .. }));
    f.assert_gives(auto.subtract(&f.fresh(&[1e4]), &f.fresh(&[1e4])), &[0.0], 20.0);
    Ok(())
}

#[test]
fn iterations_whose_intervals_explode_are_not_refused() -> Result<()> {
    let f = bootstrapping();
    let auto = f.engine.automatic(&f);
    let mut x = Vec::from_iter(reals(128, 1).iter().map(|x| 0.5 + 0.4 * x));
    let mut a = f.fresh(&x);
    for _ in 0..24 {
        if a.levels() == 0 {
            a = f.refreshed(&a, BootstrapOptions::default().with_real(true))?;
        }
        let rest = auto.add_scalar(&f.engine.negate(&a)?, 1.0)?;
        a = auto.multiply_scalar(&auto.multiply(&a, &rest)?, 2.0)?;
        x.iter_mut().for_each(|x| *x *= 2.0 * (1.0 - *x));
    }
    f.assert_gives(Ok(a), &x, 15.0);
    Ok(())
}

#[test]
fn a_record_changes_no_residue_and_is_not_shown() -> Result<()> {
    let f = bootstrapping();
    let auto = f.engine.automatic(&f);
    let compute = |a: &Ciphertext| {
        let b = auto.polynomial(&auto.multiply(a, a)?, &Chebyshev::new([0.5, 0.25]))?;
        f.refreshed(&auto.add(&b, a)?, BootstrapOptions::default())
    };
    let a = f.fresh(&[0.5, 12.0]);
    let (tracked, untracked) = (compute(&a)?, compute(&a.clone().untracked())?);
    f.assert_identical(&tracked, &untracked);
    assert_eq!(format!("{tracked:?}"), format!("{untracked:?}"));
    assert!(f.engine.decrypt_values(&tracked, &f.secret).is_err());
    assert!(f.engine.decrypt_values(&f.engine.add(&tracked, &untracked)?, &f.secret).is_ok());
    let stranger = f.engine.generate_secret_key()?;
    assert!(matches!(f.engine.decrypt(&tracked, &stranger), Err(Error::KeyMismatch { .. })));
    assert!(matches!(
        f.engine.check_record(&tracked, &stranger, 2),
        Err(Error::KeyMismatch { .. })
    ));
    Ok(())
}
