//! The files of parameters, keys and ciphertexts, and noise flooding.

use std::sync::Arc;

use ringfold_ckks::rns::Basis;
use ringfold_ckks::{
    Ciphertext, Engine, EvaluationKeys, KeyKind, KeyPlan, ParameterSpec, Parameters, Plaintext,
    PublicKey,
};
use ringfold_files::{KeyFile, Kind, OnDevice, Reader, Stored};
use ringfold_ring::{CpuDevice, Domain, Modulus};

type Outcome = Result<(), Box<dyn std::error::Error>>;

const VALUES: [f64; 4] = [1.0, -2.0, 3.0, 0.5];

/// Primes of many widths, of which some take the vector path and some do not.
fn parameters() -> Parameters {
    ParameterSpec::from_bits(11, &[61, 33, 33], &[61], Some(33)).build_insecure().unwrap()
}

fn plan(parameters: &Parameters) -> KeyPlan {
    let mut plan = KeyPlan::new(parameters);
    plan.require(KeyKind::Relinearization, 0).unwrap();
    plan.require(KeyKind::Rotation(-1), 1).unwrap();
    plan.require(KeyKind::Conjugation, 2).unwrap();
    plan
}

#[track_caller]
fn assert_near(found: &[f64], expected: [f64; 4]) {
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3), "{:?}", &found[..4]);
}

#[test]
fn residues_are_packed_bit_by_bit() -> Outcome {
    let engine = Engine::new(&parameters());
    let key = engine.generate_public_key(&engine.generate_secret_key()?)?;
    let (bytes, residues) = (engine.pack(&key.pair()[0])?, engine.rns().download(&key.pair()[0])?);
    let mut bits = bytes.iter().flat_map(|byte| (0..8).map(move |bit| u64::from(byte >> bit & 1)));
    for (limb, prime) in residues.chunks(2048).zip(engine.parameters().primes()) {
        for &residue in limb {
            let width = 64 - prime.leading_zeros();
            assert_eq!((0..width).map(|bit| bits.next().unwrap() << bit).sum::<u64>(), residue);
        }
    }
    assert_eq!(bits.next(), None);
    let unreduced = engine.unpack(&vec![0xff; bytes.len()], 0, Basis::QP, key.pair()[0].domain());
    assert!(unreduced.is_err());
    Ok(())
}

#[test]
fn loaded_keys_and_values_work_and_have_their_announced_sizes() -> Outcome {
    let parameters = Parameters::from_bytes(&parameters().to_bytes()?)?;
    let engine = Engine::new(&parameters);
    let (secret, plan) = (engine.generate_secret_key()?, plan(&parameters));
    let bytes = engine.generate_keys(&secret, &plan)?.to_bytes()?;
    assert!((0..2000).contains(&(bytes.len() as u64 - plan.stored_bytes())));
    assert!(plan.stored_bytes() < plan.bytes() / 2);
    let keys = EvaluationKeys::from_bytes(&bytes)?;
    let public = PublicKey::from_bytes(&engine.generate_public_key(&secret)?.to_bytes()?)?;
    let plaintext = engine.encode(&VALUES, 0, parameters.scale(0))?;
    let plaintext = Plaintext::from_bytes(&plaintext.to_bytes()?)?;

    let one = parameters.packed_bytes(0, Basis::Q);
    let fresh = [engine.encrypt(&plaintext, &secret)?, engine.encrypt_public(&plaintext, &public)?];
    for (ciphertext, polynomials) in fresh.iter().zip([1, 2]) {
        let bytes = ciphertext.to_bytes()?;
        assert_eq!(bytes.len() / one, polynomials);
        let x = Ciphertext::from_bytes(&bytes)?;
        let square = engine.from_ntt(&engine.multiply(&x, &x)?)?;
        let square = engine.to_ntt(&Ciphertext::from_bytes(&square.to_bytes()?)?)?;
        let y = engine.rotate(&engine.rescale(&engine.relinearize(&square, &keys)?)?, -1, &keys)?;
        assert_near(&engine.decrypt_values(&y, &secret)?, [4.0, 9.0, 0.25, 1.0]);
    }
    assert_eq!(EvaluationKeys::from_bytes(&EvaluationKeys::new().to_bytes()?)?.iter().len(), 0);
    Ok(())
}

#[test]
fn bytes_are_the_same_on_every_instruction_set_and_thread_count() -> Outcome {
    let parameters = parameters();
    let vector = Engine::new(&parameters);
    let scalar = Engine::with_device(&parameters, Arc::new(CpuDevice::scalar(parameters.ring())))?;
    let secret = vector.generate_secret_key()?;
    let keys = vector.generate_keys(&secret, &plan(&parameters))?.to_bytes()?;
    let x = vector.encrypt_values(&VALUES, &secret)?.to_bytes()?;
    let evaluate = |engine: &Engine| -> ringfold_ir::Result<_> {
        let loaded = EvaluationKeys::read_on(&Reader::from_bytes(&keys)?, Some(engine))?;
        assert!(loaded.writer_on(Some(engine))?.into_bytes()? == keys);
        let x = Ciphertext::read_on(&Reader::from_bytes(&x)?, Some(engine))?;
        let square = engine.automatic(&loaded).multiply(&x, &x).unwrap();
        engine.rotate(&square, -1, &loaded).unwrap().writer_on(Some(engine))?.into_bytes()
    };
    let expected = evaluate(&vector)?;
    for (engine, threads) in [(&scalar, 1), (&scalar, 3), (&vector, 1), (&vector, 3)] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        assert!(pool.install(|| evaluate(engine))? == expected, "{engine:?} on {threads} threads");
    }
    Ok(())
}

#[test]
fn one_key_is_read_and_checked_alone() -> Outcome {
    let engine = Engine::new(&parameters());
    let (secret, plan) = (engine.generate_secret_key()?, plan(engine.parameters()));
    let mut bytes = engine.generate_keys(&secret, &plan)?.to_bytes()?;
    // The relinearization key comes first.
    bytes[5000] ^= 1;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    let keys = KeyFile::open(&file)?;
    assert_eq!((keys.plan(), keys.secret_id()), (Some(&plan), Some(secret.id())));
    let x = engine.mod_switch(&engine.encrypt_values(&VALUES, &secret)?, 1)?;
    let y = engine.decrypt_values(&engine.rotate(&x, -1, &keys)?, &secret)?;
    assert_near(&y, [-2.0, 3.0, 0.5, 1.0]);
    assert!(keys.get(KeyKind::Rotation(2))?.is_none());
    assert!(keys.get(KeyKind::Relinearization).unwrap_err().message().contains("checksum"));
    assert!(EvaluationKeys::load(&file).is_err());
    assert_eq!(Reader::open(file.path())?.kind(), Kind::EvaluationKeys);
    Ok(())
}

#[test]
fn flooding_has_its_deviation_a_gaussian_shape_and_random_low_bits() -> Outcome {
    let engine = Engine::new(&ParameterSpec::from_bits(14, &[50, 45], &[], None).build()?);
    let rns = engine.rns();
    let zero = rns.lift(&vec![0.0; 1 << 14], 0, Basis::Q)?;
    for deviation in [40.0, 3e9, 1.4 * 2f64.powi(70)] {
        let noise = rns.flood(&zero, deviation)?;
        let samples = rns.coefficients(&noise, deviation)?;
        let moment = |power| samples.iter().map(|x| x.powi(power)).sum::<f64>() / 16384.0;
        // Each bound is at least 7 standard errors.
        assert!(moment(1).abs() < 0.06 && (moment(2) - 1.0).abs() < 0.08, "{deviation}");
        assert!((moment(4) / moment(2).powi(2) - 3.0).abs() < 0.35, "{deviation}");

        // Two residues give the integer itself, by the Chinese remainder theorem.
        let residues = rns.download(&rns.to_domain(&noise, Domain::Coefficient)?)?;
        let [p, q] = [0, 1].map(|limb| Modulus::new(rns.parameters().primes()[limb]).unwrap());
        let (mut classes, inverse) = ([0; 4], q.inverse(q.reduce(p.value())));
        for (&a, &b) in residues[..1 << 14].iter().zip(&residues[1 << 14..]) {
            let digit = q.centre(q.mul(q.sub(b, q.reduce(a)), inverse));
            let whole = i128::from(a) + i128::from(p.value()) * i128::from(digit);
            classes[whole.rem_euclid(4) as usize] += 1;
        }
        assert!(classes.iter().all(|count| (3700..4500).contains(count)), "{classes:?}");
    }
    assert!(rns.flood(&zero, f64::NAN).is_err() && rns.flood(&zero, 1e60).is_err());
    Ok(())
}
