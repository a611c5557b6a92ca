//! What the measurements report and refuse. No test depends on a time.

use std::time::Duration;

use ringfold_ckks::{Backend, ParameterSpec, Result, measure};

#[test]
fn primitives_are_checked_against_the_clear_result() -> Result<()> {
    let run = |scale_bits| {
        let parameters = ParameterSpec::from_levels(10, 1, scale_bits).build_insecure()?;
        measure::primitives(&parameters, Backend::Cpu, Duration::ZERO)
    };
    let times = run(40)?;
    assert_eq!(times.len(), 6);
    assert!(times.iter().all(|time| 25.0 < time.worst_bits && time.worst_bits < time.mean_bits));
    assert!(run(18).unwrap_err().to_string().contains("mul_plain_rescale is wrong by"));
    assert_eq!(measure::set("m")?.build()?.levels(), 14);
    assert!(measure::set("XL").is_err());
    Ok(())
}

#[test]
fn kernels_count_their_work() -> Result<()> {
    let times = measure::kernels(8, Backend::Cpu, Duration::ZERO)?;
    // 16 limbs, 8 stages, 128 butterflies.
    assert_eq!((times[0].name, times[0].flops), ("forward NTT", 16.0 * 8.0 * 128.0 * 11.0));
    assert!(measure::kernels(40, Backend::Cpu, Duration::ZERO).is_err());
    Ok(())
}
