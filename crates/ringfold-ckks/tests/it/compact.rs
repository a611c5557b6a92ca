//! Compact ciphertexts: their values, their noise, and a guest beside its host.

use ringfold_ckks::{Ciphertext, Compaction, Complex64, Needs, ParameterSpec, RingKind};

use crate::fixture::{Fixture, filled, reals};

fn needs(period: usize, size: f64, deviation: f64) -> Needs {
    Needs { period, size, noise: 1e-9, deviation }
}

/// A ciphertext of `values`, at a depth where its modulus has several primes.
fn encrypted(fixture: &Fixture, values: &[f64]) -> Ciphertext {
    fixture.encrypt(&filled(values, fixture.parameters.slots()), 1)
}

/// `a` through its stored form, and the mean square of its errors against `values`.
fn sent(
    fixture: &Fixture,
    (a, kept): (&Ciphertext, Compaction),
    host: Option<&Ciphertext>,
    values: &[f64],
) -> (Ciphertext, f64) {
    let Fixture { engine, parameters, secret, .. } = fixture;
    let bytes = engine.pack_compact(a, kept).unwrap();
    assert_eq!(bytes.len(), kept.bytes(parameters));
    let read = engine.unpack_compact(&bytes, (a.depth(), a.secret_id()), kept, host).unwrap();
    assert!(engine.pack_compact(&read, kept).unwrap() == bytes);
    let slots = engine.decode_compact(&engine.decrypt(&read, secret).unwrap(), Some(kept)).unwrap();
    let error = |(slot, value): (&Complex64, &f64)| (slot.re - value).powi(2);
    (read, slots.iter().zip(values.iter().cycle()).map(error).sum::<f64>() / slots.len() as f64)
}

#[test]
fn the_noise_is_within_what_was_allowed_and_no_bit_is_spare() {
    for ring in [RingKind::Standard, RingKind::ConjugateInvariant] {
        let fixture =
            Fixture::new(ParameterSpec::from_levels(10, 3, 45).with_ring(ring).build_insecure());
        for (period, deviation) in [(16, 1e-3), (64, 1e-6), (512, 1e-2)] {
            let state = (1, fixture.parameters.scale(1));
            let kept =
                Compaction::least(&fixture.parameters, state, needs(period, 30.0, deviation))
                    .unwrap();
            let square = |seed| {
                let values = Vec::from_iter(reals(period, seed).iter().map(|it| 30.0 * it));
                sent(&fixture, (&encrypted(&fixture, &values), kept), None, &values).1
            };
            let found = ((0..32).map(square).sum::<f64>() / 32.0).sqrt() / deviation;
            assert!((0.35..1.2).contains(&found), "{found} of the noise for {kept:?} in {ring:?}");
        }
    }
}

#[test]
fn a_guest_shares_the_mask_of_its_host() {
    let fixture = Fixture::new(ParameterSpec::from_levels(10, 3, 45).build_insecure());
    let (parameters, values) = (&fixture.parameters, [reals(16, 0), reals(256, 1)]);
    let pair = [needs(16, 4.0, 1e-5), needs(256, 8.0, 1e-2)].map(|it| (parameters.scale(1), it));
    let kept = Compaction::of_pair(parameters, 1, pair).unwrap();
    assert!(kept[1].bytes(parameters) < kept[0].bytes(parameters) / 2);
    let [a, b] = [0, 1].map(|it| encrypted(&fixture, &values[it]));
    let [host, guest] = fixture.engine.join([(&a, kept[0]), (&b, kept[1])]).unwrap();
    let (host, own) = sent(&fixture, (&host, kept[0]), None, &values[0]);
    let (_, other) = sent(&fixture, (&guest, kept[1]), Some(&host), &values[1]);
    assert!(own.sqrt() < 3e-5 && other.sqrt() < 2e-2, "{own}, {other}");

    let bytes = fixture.engine.pack_compact(&guest, kept[1]).unwrap();
    assert!(fixture.engine.unpack_compact(&bytes, (1, a.secret_id()), kept[1], None).is_err());
}

#[test]
fn no_pair_is_made_of_full_or_noisy_ciphertexts() {
    let parameters = ParameterSpec::from_levels(10, 3, 45).build_insecure().unwrap();
    let pair = |needs: [Needs; 2]| {
        Compaction::of_pair(&parameters, 1, needs.map(|it| (parameters.scale(1), it)))
    };
    let (exact, rough) = (needs(16, 4.0, 1e-5), needs(16, 8.0, 1e-2));
    assert!(pair([exact, rough]).is_some());
    assert!(pair([Needs { period: 512, ..exact }, rough]).is_none());
    assert!(pair([exact, Needs { period: 512, ..rough }]).is_none());
    assert!(pair([exact, Needs { noise: 1e6, ..rough }]).is_none());
    assert!(pair([Needs { noise: 1.0, ..exact }, rough]).is_none());
}

#[test]
fn a_noisy_guest_costs_a_few_bits_and_no_second_mask() {
    let parameters = ParameterSpec::from_levels(10, 3, 45).build_insecure().unwrap();
    let bits = |noise| {
        let pair = [needs(16, 4.0, 1e-5), Needs { noise, ..needs(16, 8.0, 1e-2) }];
        let pair = pair.map(|it| (parameters.scale(1), it));
        Some(Compaction::of_pair(&parameters, 1, pair)?[0].bits)
    };
    assert!(bits(1e-1).unwrap() > bits(0.0).unwrap());
}
