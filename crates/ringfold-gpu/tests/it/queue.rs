//! Batching, waiting and residency, each on a queue of its own.

use std::sync::Arc;

use ringfold_gpu::{Api, Gpu, GpuDevice};
use ringfold_ring::{Buffer, CpuDevice, Device, Error, Pointwise, Result};

use crate::fixture::{api, residues, ring};

const ALL: [usize; 4] = [0, 1, 2, 3];
const POLYNOMIAL_BYTES: u64 = 4 * 8 * 1024;

fn open(api: Api) -> (Arc<Gpu>, GpuDevice, CpuDevice) {
    let (gpu, ring) = (Gpu::open(api).unwrap(), ring(10, false, &[50, 45, 45, 50]));
    (gpu.clone(), GpuDevice::new(gpu, ring.clone()).unwrap(), CpuDevice::new(ring))
}

fn uniform(device: &dyn Device, count: u32) -> Vec<Buffer> {
    (0..count).map(|index| device.uniform(&ALL, &[9; 32], index).unwrap()).collect()
}

/// For each of `inputs`, a product with the first, a key switch and a division.
fn circuit(device: &dyn Device, inputs: &[Buffer]) -> Result<Vec<Buffer>> {
    let one = |a: &Buffer| {
        let product = device.pointwise(&ALL, Pointwise::Multiply(a, &inputs[0]))?;
        let digits = [(&ALL[..1], [a, &inputs[1]]), (&ALL[1..3], [&inputs[2], a])];
        let [first, _] = device.key_product(&ALL, &product, &digits, [None; 2])?;
        device.divide(&ALL[..3], &first, &[3])
    };
    inputs.iter().map(one).collect()
}

fn assert_right(device: &GpuDevice, host: &CpuDevice, found: &[Buffer]) {
    let expected = circuit(host, &uniform(host, found.len() as u32)).unwrap();
    assert!(found.iter().zip(&expected).all(|(a, b)| residues(device, a) == residues(host, b)));
}

#[test]
#[ignore = "needs RINGFOLD_TEST_BACKEND"]
fn independent_ciphertexts_share_launches_and_one_wait_needs_gpu() {
    let api = api();
    let (gpu, device, host) = open(api);
    let launches = |count| {
        let (inputs, before) = (uniform(&device, count), gpu.counts().unwrap());
        assert_right(&device, &host, &circuit(&device, &inputs).unwrap());
        let after = gpu.counts().unwrap();
        assert_eq!((after.waits - before.waits, after.batches - before.batches), (1, 1));
        after.launches - before.launches
    };
    assert_eq!([launches(3), launches(24)], [launches(3); 2]);
    // The first two lists were alike, so under CUDA the second and the third are graphs.
    assert_eq!(gpu.counts().unwrap().replays, if api == Api::Cuda { 1 } else { 0 });
}

#[test]
#[ignore = "needs RINGFOLD_TEST_BACKEND"]
fn repeated_work_takes_no_more_memory_needs_gpu() {
    let api = api();
    let (gpu, device, _) = open(api);
    let inputs = uniform(&device, 16);
    let pools = (0..12).map(|_| {
        circuit(&device, &inputs).unwrap();
        device.synchronize().unwrap();
        gpu.counts().unwrap().pool_bytes
    });
    assert_eq!(pools.collect::<Vec<_>>(), [16 << 20; 12]);
    drop((inputs, device));
    assert_eq!(gpu.counts().unwrap().pool_bytes, 0);
}

#[test]
#[ignore = "needs RINGFOLD_TEST_BACKEND"]
fn values_past_the_limit_wait_on_the_host_needs_gpu() {
    let api = api();
    let (gpu, device, host) = open(api);
    for polynomials in [30, 11, 9] {
        let limit = polynomials * POLYNOMIAL_BYTES;
        gpu.set_memory_limit(Some(limit)).unwrap();
        let evicted = gpu.counts().unwrap().evicted_bytes;
        assert_right(&device, &host, &circuit(&device, &uniform(&device, 40)).unwrap());
        let counts = gpu.counts().unwrap();
        assert!(
            counts.pool_bytes <= limit && counts.evicted_bytes > evicted + 40 * POLYNOMIAL_BYTES
        );
    }
}

#[test]
#[ignore = "needs RINGFOLD_TEST_BACKEND"]
fn too_little_memory_is_an_error_and_loses_nothing_needs_gpu() {
    let api = api();
    let (gpu, device, host) = open(api);
    let inputs = uniform(&device, 4);
    gpu.set_memory_limit(Some(4 * POLYNOMIAL_BYTES)).unwrap();
    let fault = circuit(&device, &inputs).unwrap_err();
    assert!(
        matches!(fault, Error::DeviceMemory { needed, available } if needed > available),
        "{fault}"
    );
    gpu.set_memory_limit(None).unwrap();
    assert_right(&device, &host, &circuit(&device, &inputs).unwrap());
}

#[test]
#[ignore = "needs RINGFOLD_TEST_BACKEND"]
fn threads_share_a_device_under_a_limit_needs_gpu() {
    let api = api();
    let (gpu, device, host) = open(api);
    gpu.set_memory_limit(Some(40 * POLYNOMIAL_BYTES)).unwrap();
    let inputs = uniform(&device, 12);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_right(&device, &host, &circuit(&device, &inputs).unwrap()));
        }
    });
}
