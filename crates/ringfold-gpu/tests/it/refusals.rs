//! A GPU refuses what the processor does, in the same words, and secrets besides.

use ringfold_gpu::{Arithmetic, Gpu, GpuDevice};
use ringfold_ring::Domain::{Coefficient, Ntt};
use ringfold_ring::{CpuDevice, Device, Error, Integers, Pointwise, Secrecy};

use crate::fixture::{api, ring};

fn faults(d: &dyn Device) -> Vec<Error> {
    let (all, n) = (&[0, 1][..], d.ring().degree());
    let (a, short) = (d.uniform(all, &[1; 32], 0).unwrap(), d.uniform(&[0], &[1; 32], 1).unwrap());
    let coefficients = d.zero(all, Coefficient).unwrap();
    let outcomes = [
        d.upload(all, &[0; 3], Ntt, Secrecy::Public),
        d.upload(&[0], &vec![u64::MAX; n], Ntt, Secrecy::Public),
        d.zero(&[0, 0], Ntt),
        d.zero(&[7], Ntt),
        d.pointwise(all, Pointwise::Add(&a, &short)),
        d.pointwise(all, Pointwise::Add(&a, &coefficients)),
        d.pointwise(all, Pointwise::MultiplyScalar(&a, &[1])),
        d.pointwise(all, Pointwise::MultiplyScalar(&a, &[0, u64::MAX])),
        d.lift(all, Integers::Rounded(&vec![f64::NAN; n]), Ntt, Secrecy::Public),
        d.lift(all, Integers::Wide(&[1]), Ntt, Secrecy::Public),
        d.lift_periodic(all, &[1.0; 3]),
        d.lift_periodic(all, &[]),
        d.automorphism(all, &a, 2),
        d.extend(all, &a, &[9]),
        d.divide(all, &a, &[1]),
        d.transform(all, &short, Ntt),
    ];
    outcomes.into_iter().map(Result::unwrap_err).collect()
}

#[test]
#[ignore = "needs RINGFOLD_TEST_BACKEND"]
fn bad_operands_give_the_processors_errors_needs_gpu() {
    let api = api();
    let ring = ring(10, false, &[50, 45]);
    let device = GpuDevice::new(Gpu::shared(api).unwrap(), ring.clone()).unwrap();
    assert_eq!(faults(&device), faults(&CpuDevice::new(ring)));
}

#[test]
#[ignore = "needs RINGFOLD_TEST_BACKEND"]
fn secrets_and_foreign_buffers_are_refused_needs_gpu() {
    let api = api();
    let (gpu, ring) = (Gpu::open(api).unwrap(), ring(10, false, &[50, 45]));
    let (device, host) =
        (GpuDevice::new(gpu.clone(), ring.clone()).unwrap(), CpuDevice::new(ring.clone()));
    let (signs, sent) = (Integers::Small(&[1; 1024]), gpu.counts().unwrap().sent_bytes);
    let secret = host.lift(&[0], signs, Ntt, Secrecy::Secret).unwrap();
    assert_eq!(device.lift(&[0], signs, Ntt, Secrecy::Secret).unwrap_err(), Error::SecretOnDevice);
    assert_eq!(device.fetch(&[0], &host, &secret).unwrap_err(), Error::SecretOnDevice);
    assert_eq!(gpu.counts().unwrap().sent_bytes, sent);

    let [doubles, integers] = [Arithmetic::Doubles, Arithmetic::Integers].map(|arithmetic| {
        GpuDevice::with_arithmetic(gpu.clone(), ring.clone(), arithmetic).unwrap()
    });
    for foreign in [secret, integers.zero(&[0], Ntt).unwrap()] {
        assert_eq!(doubles.transform(&[0], &foreign, Ntt).unwrap_err(), Error::ForeignBuffer);
    }
}

#[test]
#[ignore = "needs RINGFOLD_TEST_BACKEND"]
fn a_ring_that_the_kernels_cannot_hold_is_refused_needs_gpu() {
    let api = api();
    let gpu = Gpu::shared(api).unwrap();
    let fault = GpuDevice::new(gpu.clone(), ring(5, false, &[40])).unwrap_err();
    assert_eq!(fault, Error::Degree { log_n: 5, min: 6, max: 17 });
    let fault =
        GpuDevice::with_arithmetic(gpu, ring(8, false, &[51]), Arithmetic::Doubles).unwrap_err();
    assert!(fault.to_string().contains("too wide for doubles"), "{fault}");
}
