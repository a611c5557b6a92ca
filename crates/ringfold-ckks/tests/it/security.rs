//! That it is encryption: every published polynomial hides its message under a fresh mask and an
//! error of the standard size. The errors are recovered here with the secret, from the definitions.

use std::collections::HashSet;

use ringfold_ckks::rns::{Basis, Polynomial};
use ringfold_ckks::{Complex64, Domain, KeyKind, ParameterSpec, SecretKey, SwitchingKey};

use crate::fixture::{Fixture, root_mean_square};

fn fixture() -> Fixture {
    Fixture::new(ParameterSpec::from_levels(14, 7, 40).build())
}

fn integers(secret: &SecretKey) -> Vec<f64> {
    secret.expose_coefficients().iter().map(|&value| value.into()).collect()
}

/// Asserts that `body + mask·secret - message` is a Gaussian of deviation 3.19, and returns it.
#[track_caller]
fn recovered_error(
    f: &Fixture,
    [body, mask]: [&Polynomial; 2],
    secret: &[f64],
    message: Option<&Polynomial>,
) -> Vec<i64> {
    let rns = f.engine.rns();
    let secret = rns.lift(secret, body.depth(), body.basis()).unwrap();
    let phase = rns.multiply_add(mask, &secret, body).unwrap();
    let error = message.map_or(Ok(phase.clone()), |message| rns.subtract(&phase, message));
    let error = rns.coefficients(&error.unwrap(), 1.0).unwrap().to_vec();
    // Each bound is six standard errors over 2^14 samples.
    let moment =
        |power| error.iter().map(|e| (e / 3.19).powi(power)).sum::<f64>() / error.len() as f64;
    assert!((root_mean_square(&error) - 3.19).abs() < 0.11, "σ = {}", root_mean_square(&error));
    assert!(moment(1).abs() < 0.05 && (moment(4) - 3.0).abs() < 0.5, "{} {}", moment(1), moment(4));
    assert_uniform(f, mask);
    assert_uniform(f, body);
    error.into_iter().map(|value| value as i64).collect()
}

/// Asserts that the coefficients fill each eighth of each prime's range evenly.
#[track_caller]
fn assert_uniform(f: &Fixture, a: &Polynomial) {
    let (rns, degree) = (f.engine.rns(), f.parameters.degree());
    let residues = rns.download(&rns.to_domain(a, Domain::Coefficient).unwrap()).unwrap();
    for (limb, &id) in residues.chunks(degree).zip(rns.prime_ids(a.depth(), a.basis()).unwrap()) {
        let mut counts = [0; 8];
        limb.iter()
            .for_each(|residue| counts[(residue * 8 / f.parameters.primes()[id]) as usize] += 1);
        assert!(counts.iter().all(|&count| (degree / 8).abs_diff(count) < 290), "{counts:?}");
    }
}

/// `a(X^element)`.
fn substituted(a: &[f64], element: usize) -> Vec<f64> {
    let mut result = vec![0.0; a.len()];
    for (index, &value) in a.iter().enumerate() {
        let power = index * element % (2 * a.len());
        result[power % a.len()] = if power < a.len() { value } else { -value };
    }
    result
}

/// The error of each digit of a key that holds `held` under `under`.
fn key_errors(f: &Fixture, key: &SwitchingKey, held: &Polynomial, under: &[f64]) -> Vec<Vec<i64>> {
    let (rns, degree, depth) = (f.engine.rns(), f.parameters.degree(), key.depth());
    let raised = rns.download(&rns.raise(&held.restrict(depth).unwrap()).unwrap()).unwrap();
    let pairs = key.digits().unwrap();
    assert_eq!(pairs.len(), f.parameters.digits(depth));
    let digits = f.parameters.digit_prime_ids(depth).zip(pairs.iter());
    let error = |(ids, pair): (std::ops::Range<usize>, &[Polynomial; 2])| {
        let (mut message, own) = (vec![0; raised.len()], ids.start * degree..ids.end * degree);
        message[own.clone()].copy_from_slice(&raised[own]);
        let message = rns.upload(&message, depth, Basis::QP, Domain::Ntt).unwrap();
        recovered_error(f, pair.each_ref(), under, Some(&message))
    };
    digits.map(error).collect()
}

#[test]
fn ciphertexts_and_every_kind_of_key_carry_fresh_errors_of_the_standard_size() {
    let f = fixture();
    let (e, rns, s) = (&f.engine, f.engine.rns(), integers(&f.secret));
    let (mut errors, mut seeds) = (Vec::new(), Vec::new());

    let plaintext = e.encode_complex(&f.vector(1), 0, f.parameters.scale(0)).unwrap();
    for _ in 0..2 {
        let a = e.encrypt(&plaintext, &f.secret).unwrap();
        let pair = [&a.components()[0], &a.components()[1]];
        errors.push(recovered_error(&f, pair, &s, Some(plaintext.polynomial())));
        let public = e.generate_public_key(&f.secret).unwrap();
        errors.push(recovered_error(&f, public.pair().each_ref(), &s, None));
        seeds.extend([*a.seed().unwrap(), *public.seed()]);
    }

    let (order, lifted) = (2 * s.len(), rns.lift(&s, 0, Basis::Q).unwrap());
    let (square, other) =
        (rns.multiply(&lifted, &lifted).unwrap(), e.generate_secret_key().unwrap());
    let key = |kind, depth| e.generate_key(&f.secret, kind, depth).unwrap();
    let keys = [
        (key(KeyKind::Relinearization, 0), &square, s.clone()),
        (key(KeyKind::Relinearization, 4), &square, s.clone()),
        (key(KeyKind::Rotation(3), 1), &lifted, substituted(&s, 5 * 5 * 5)),
        (key(KeyKind::Conjugation, 7), &lifted, substituted(&s, order - 1)),
        (e.generate_switch_key(&f.secret, &other, 5).unwrap(), &lifted, integers(&other)),
    ];
    let mut masks = Vec::new();
    for (key, held, under) in &keys {
        errors.extend(key_errors(&f, key, held, under));
        seeds.push(key.header().seed);
        masks.extend(
            key.digits().unwrap().iter().map(|[_, mask]| rns.download(mask).unwrap()[..4].to_vec()),
        );
    }
    assert_eq!(errors.iter().collect::<HashSet<_>>().len(), errors.len());
    assert_eq!(seeds.iter().collect::<HashSet<_>>().len(), seeds.len());
    assert_eq!(masks.iter().collect::<HashSet<_>>().len(), masks.len());
}

/// Without special primes no division hides the terms of a public encryption. Under a key whose
/// body is 1000 the first component is 1000·u + e0, which gives away u and then both errors.
#[test]
fn public_encryption_draws_a_ternary_mask_and_two_errors() {
    let f = Fixture::new(ParameterSpec::from_levels(14, 0, 30).with_special_bits(&[]).build());
    let (rns, mut constant) = (f.engine.rns(), vec![0.0; f.parameters.degree()]);
    constant[0] = 1000.0;
    let body = rns.lift(&constant, 0, Basis::QP).unwrap();
    let key = f.engine.restore_public_key(f.secret.id(), [7; 32], body).unwrap();
    let a = f.engine.encrypt_public(&f.engine.encode(&[0.0], 0, 1.0).unwrap(), &key).unwrap();

    let first = rns.coefficients(&a.components()[0], 1.0).unwrap().to_vec();
    let u: Vec<f64> = first.iter().map(|value| (value / 1000.0).round()).collect();
    assert_ternary(&u);
    let e0: Vec<f64> = first.iter().zip(&u).map(|(value, u)| value - 1000.0 * u).collect();
    assert!((root_mean_square(&e0) - 3.19).abs() < 0.11);
    let minus_u: Vec<f64> = u.iter().map(|u| -u).collect();
    let mask = rns.mod_down(&key.pair()[1]).unwrap();
    let e1 = recovered_error(&f, [&a.components()[1], &mask], &minus_u, None);
    assert!(e1.iter().zip(&e0).any(|(&e1, &e0)| e1 as f64 != e0));
}

fn assert_ternary(values: &[f64]) {
    let counts =
        [-1.0, 0.0, 1.0].map(|wanted| values.iter().filter(|&&value| value == wanted).count());
    assert_eq!(counts.iter().sum::<usize>(), values.len());
    assert!(counts.iter().all(|count| count.abs_diff(values.len() / 3) < 370), "{counts:?}");
}

#[test]
fn secrets_are_ternary_fresh_and_left_out_of_debug() {
    let f = fixture();
    let other = f.engine.generate_secret_key().unwrap();
    assert_ternary(&integers(&f.secret));
    assert!(
        f.secret.id() != other.id()
            && f.secret.expose_coefficients() != other.expose_coefficients()
    );
    assert_eq!(format!("{:#?}", f.secret), format!("SecretKey({})", f.secret.id()));
}

#[test]
fn two_encryptions_of_one_message_differ_everywhere() {
    let f = fixture();
    let plaintext = f.engine.encode(&[1.0], 6, f.parameters.scale(6)).unwrap();
    let public = f.engine.generate_public_key(&f.secret).unwrap();
    let secretly = [(); 2].map(|()| f.engine.encrypt(&plaintext, &f.secret).unwrap());
    let publicly = [(); 2].map(|()| f.engine.encrypt_public(&plaintext, &public).unwrap());
    for [a, b] in [secretly, publicly] {
        for (a, b) in a.components().iter().zip(b.components()) {
            assert_uniform(&f, &f.engine.rns().subtract(a, b).unwrap());
        }
    }
}

#[test]
fn a_wrong_key_past_the_identity_check_recovers_nothing() {
    let f = fixture();
    let x = f.vector(1);
    let a = f.encrypt(&x, 7).untracked();
    let mut nearly = f.secret.expose_coefficients().to_vec();
    nearly[0] = i8::from(nearly[0] == 0);
    let unrelated = f.engine.generate_secret_key().unwrap().expose_coefficients().to_vec();
    for coefficients in [nearly, unrelated, vec![0; f.parameters.degree()]] {
        let wrong = f.engine.restore_secret_key(f.secret.id(), &coefficients).unwrap();
        let plaintext = f.engine.decrypt(&a, &wrong).unwrap();
        assert_uniform(&f, plaintext.polynomial());
        let y = f.engine.decode_complex(&plaintext).unwrap();
        let dot = |a: &[Complex64], b: &[Complex64]| {
            a.iter().zip(b).map(|(a, b)| a * b.conj()).sum::<Complex64>().norm()
        };
        let correlation = dot(&x, &y) / (dot(&x, &x) * dot(&y, &y)).sqrt();
        assert!(correlation < 0.05, "the correlation is {correlation}");
    }
}

#[test]
fn garbage_decodes_to_finite_numbers_under_any_modulus() {
    let f = Fixture::new(ParameterSpec::from_levels(8, 40, 45).build_insecure());
    let wrong = f.engine.restore_secret_key(f.secret.id(), &[0; 256]).unwrap();
    let a = f.encrypt(&f.vector(1), 0).untracked();
    let garbage = f.engine.decrypt_values(&a, &wrong).unwrap();
    assert!(garbage.iter().all(|value| value.is_finite() && value.abs() > 1e100));
}
